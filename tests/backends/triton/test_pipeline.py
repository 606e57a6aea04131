from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

pytest.importorskip("triton")

from darknet_py.backends.triton import pipeline
from darknet_py.backends.triton.network import FusedNetwork
from darknet_py.backends.triton.tuning import Tuner
from darknet_py.ops.nms import nms

from ...support import conv, net, section
from .cases import DEVICE, frames_for, head, prepare, route

BODY = net(8, 6) + conv(8, stride=2)
DETECTORS = {
    "two heads": BODY + head() + route(0) + conv(8, stride=2) + head(scale_x_y=1.2),
    "new_coords": BODY + head(3, "logistic", new_coords=1, scale_x_y=2, nms_kind="diounms", beta_nms=0.8),
    "many classes": net(4, 2) + conv(8, stride=2) + head(40),
    "ties": BODY + conv(14, 1, "linear", stride=2) + section("upsample") + head().split("pad=1\n")[1],
}


def build(folder, text):
    plain, program = prepare(folder, text)
    frames = frames_for(plain.graph)
    network = FusedNetwork(program, frames.permute(0, 3, 1, 2).to(DEVICE), Tuner({}, lambda launch: 0))
    heads = [plain.layers[layer.index].to(DEVICE) for layer in plain.graph.heads]
    return list(frames.numpy()), network, heads


def on_host(network, heads, threshold, overlap):
    by_head = [
        head.candidates(x, network.images.shape[2:], threshold) for head, x in zip(heads, network.outputs, strict=True)
    ]
    image, boxes, scores, classes = (torch.cat(column).cpu() for column in zip(*by_head, strict=True))
    kept = nms(boxes, scores, 100 * image + classes, overlap, heads[-1].spec.nms_distance_power)
    rows = torch.column_stack([boxes, scores, classes])[kept]
    return [rows[image[kept] == index].numpy() for index in range(2)], len(scores)


@pytest.mark.parametrize("name", DETECTORS)
@torch.inference_mode()
def test_the_kernels_keep_the_boxes_that_the_host_keeps(name, tmp_path):
    frames, network, heads = build(tmp_path, DETECTORS[name])
    run = pipeline.Pipeline(pipeline.Selector(network, heads))
    ours = run(frames, 0.3, 0.3)
    expected, candidates = on_host(network, heads, 0.3, 0.3)
    assert 0 < sum(map(len, expected)) < candidates
    for found, wanted in zip(ours, expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-6)
    assert [len(rows) for rows in run(frames[:1], 1, 0.3)] == [0]


@torch.inference_mode()
def test_a_full_table_or_an_overflow_is_never_passed_off_as_a_result(tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "CAPACITY", 32)
    frames, network, heads = build(tmp_path, DETECTORS["two heads"])
    run = pipeline.Pipeline(pipeline.Selector(network, heads))
    assert run(frames, 0.005, 0.45) is None and run(frames, 0.5, 0.45) is not None
    network.launches[max(network.launches)].append(lambda: network.outputs[0].fill_(torch.inf))
    assert pipeline.Pipeline(pipeline.Selector(network, heads))(frames, 1, 0.45) is None


@torch.inference_mode()
def test_threads_get_their_own_results(tmp_path):
    frames, network, heads = build(tmp_path, DETECTORS["new_coords"])
    run = torch.inference_mode()(pipeline.Pipeline(pipeline.Selector(network, heads)).__call__)
    alone = [run([frame], 0.4, 0.45)[0] for frame in frames]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda frame: run([frame], 0.4, 0.45)[0], frames * 2))
    assert not np.array_equal(*alone) and all(map(np.array_equal, together, alone * 2))
