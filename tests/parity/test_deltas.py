import numpy as np
import pytest
import torch

from darknet_py.cfg.dialects import DIALECTS
from darknet_py.deltas.heads import head_delta
from darknet_py.parity.compare import relative_error

from ..support import live_library, needs_gpu
from .head_cases import BATCH, COUNT, HeadCase, ask
from .record import recorded_deltas

TOLERANCE = 1e-5


@pytest.fixture(scope="module", params=DIALECTS)
def cases(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    return [HeadCase.make(request.param, number, folder / str(number)) for number in range(COUNT)]


def our_delta(case, device="cpu"):
    head = case.network.to(device).layers[1]
    inputs, truths = (torch.from_numpy(array).to(device) for array in (case.inputs, case.truths))
    return head_delta(head, inputs, truths, inputs.shape[2:], case.network.header.seen + BATCH)


def assert_matches(case, answer, device="cpu"):
    (loss, mean_iou, count), expected = answer[:3], answer[3:].reshape(case.inputs.shape).copy()
    head = case.network.layers[1]
    if head.spec.kind == "region" and head.spec.dialect.name == "pjreddie":  # only its GPU build goes on to do this
        squashed = torch.from_numpy(case.inputs).sigmoid()
        for entry in (0, 1, 4):
            head.rows(torch.from_numpy(expected))[..., entry] *= head.rows(squashed * (1 - squashed))[..., entry]
    delta, cost, statistics = our_delta(case, device)
    assert relative_error(delta.cpu().numpy(), expected) <= TOLERANCE, head.spec.section
    assert cost.item() / BATCH == pytest.approx(loss, rel=TOLERANCE), head.spec.section
    assert statistics.iou.item() == pytest.approx(np.nan_to_num(mean_iou), abs=TOLERANCE)
    assert statistics.assigned.item() == count or (statistics.assigned.item(), count) == (
        0,
        1,
    )  # AlexeyAB prints 0 as 1


def dialect_of(cases):
    return cases[0].network.graph.dialect.name


def test_deltas_match_live_darknet(cases):
    for case, answer in zip(cases, ask(live_library(dialect_of(cases)), cases), strict=True):
        assert_matches(case, answer)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_deltas_match_recorded_darknet(cases, device):
    for case, answer in zip(cases, recorded_deltas(dialect_of(cases)), strict=True):
        assert_matches(case, answer, device)


def test_deltas_need_no_host_sync(cases, tmp_path):
    """The meta device has no values, so nothing can depend on them, shapes included."""
    for number in range(20):
        case = HeadCase.make(dialect_of(cases), number, tmp_path)
        delta = our_delta(case, "meta").delta
        assert delta.is_meta and delta.shape == case.inputs.shape


def test_padding_changes_nothing(cases):
    for case in cases[:10]:
        padded = case._replace(truths=np.insert(case.truths, [0, 3, 3], 0, axis=1))
        torch.testing.assert_close(our_delta(padded), our_delta(case))
        none, zeros = (case._replace(truths=truths) for truths in (case.truths[:, :0], case.truths * 0))
        torch.testing.assert_close(our_delta(none), our_delta(zeros))
