import functools

import pytest
import torch

from darknet_py.deltas.loss import DarknetLoss
from darknet_py.nn.network import Network
from darknet_py.parity.compare import relative_error
from darknet_py.training.optimizer import Optimizer
from darknet_py.weights import read_weights

from ..support import live_library, needs_gpu, write_cfg
from .gradient_cases import CASES, ask, make
from .record import recorded_update

TOLERANCE = 1e-4
every_case = pytest.mark.parametrize("dialect, name", [(dialect, name) for dialect in CASES for name in CASES[dialect]])


def assert_same_update(dialect, name, update, folder, device="cpu"):
    graph, inputs, truths = make(dialect, name, folder)
    start, end = (read_weights(write_cfg(folder, bytes(data), "a.weights"), graph) for data in update[:2])
    network = (
        Network(graph, read_weights(write_cfg(folder, bytes(update.start), "a.weights"), graph)).to(device).train()
    )
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        loss = DarknetLoss(network)(torch.from_numpy(inputs).to(device), torch.from_numpy(truths))
        loss.backward()
    Optimizer(network).step(1, graph.training.learning_rate, 1)
    assert loss.item() == pytest.approx(update.loss, rel=TOLERANCE)
    for layer, ours, before, after in zip(
        graph.layers, network.weights().layers, start.layers, end.layers, strict=True
    ):
        for array in layer.arrays:
            # A CPU's batch norm has other rolling rates, skips the bias, and passes back an inexact gradient.
            if name == "batchnorm" and layer.index <= 1 and array.name != "scale":
                continue
            changes = (arrays[array.name] - before[array.name] for arrays in (ours, after))
            assert relative_error(*changes) <= TOLERANCE, (layer.index, array.name)


@pytest.fixture(scope="module")
def live_updates(tmp_path_factory):
    return functools.cache(lambda dialect: ask(live_library(dialect), dialect, tmp_path_factory.mktemp(dialect)))


@every_case
def test_an_update_matches_live_darknet(dialect, name, live_updates, tmp_path):
    assert_same_update(dialect, name, live_updates(dialect)[name], tmp_path)


@every_case
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_an_update_matches_recorded_darknet(dialect, name, device, tmp_path):
    assert_same_update(dialect, name, recorded_update(dialect, name), tmp_path, device)
