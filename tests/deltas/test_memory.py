"""A training pass leaves no tensor behind, whatever the layers."""

import gc
import weakref

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import darknet_py
from darknet_py.cfg.sections import LAYER_SPECS
from darknet_py.training.optimizer import Optimizer

from ..parity.gradient_cases import CASES, COST
from ..support import conv, net, section, write_cfg, yolo

BODIES = {name: (dialect, body) for dialect, cases in CASES.items() for name, body in cases.items()}
BODIES |= {
    name: (None, body)
    for name, body in {
        "v1": section("local", filters=2, size=3, pad=1, activation="leaky")
        + section("dropout")
        + section("connected", output=48, batch_normalize=1)
        + section("detection", side=2, num=2, classes=2, coords=4),
        "v2": section("reorg", stride=2) + conv(14) + section("region", classes=2, num=2, anchors=[1, 1, 2, 2]),
        "v3": section("empty") + section("route", layers=[0, 1]) + conv(14, dont_update=99) + yolo(),
        "plain v3": conv(14, batch_normalize=1) + yolo(),
        "v4": section("dropout", dropblock=1) + conv(14, cbn=1) + yolo(iou_loss="ciou", truth_thresh=0.5),
        "gaussian": conv(22) + section("Gaussian_yolo", classes=2, num=2, anchors=[1, 1, 2, 2]),
        "crop": section("crop", crop_width=4, crop_height=4) + conv(2) + COST,
    }.items()
}


class Storages(TorchDispatchMode):
    """Watches the memory of every tensor that is made, including those that only autograd holds."""

    def __init__(self):
        super().__init__()
        self.alive = weakref.WeakSet()

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        result = operation(*arguments, **keywords or {})
        self.alive.update(each.untyped_storage() for each in tree_leaves(result) if isinstance(each, torch.Tensor))
        return result


def network_of(name, folder):
    dialect, body = BODIES[name]
    return darknet_py.load(write_cfg(folder, net(6, 8, batch=2) + conv(4) + body), dialect=dialect).train()


def test_the_cases_have_every_kind_of_layer(tmp_path):
    assert {type(spec) for name in BODIES for spec in network_of(name, tmp_path).graph.layers} == set(LAYER_SPECS)


@pytest.mark.parametrize("name", BODIES)
def test_live_tensors_stay_constant(name, tmp_path):
    """The garbage collector is off: a tensor in a reference cycle would pile up between its rare full runs."""
    network, counts = network_of(name, tmp_path), []
    graph, loss, optimizer = network.graph, darknet_py.DarknetLoss(network), Optimizer(network)
    truths = (
        torch.tensor([[[1, 0.4, 0.6, 0.3, 0.2]]] * 2) if graph.heads else torch.rand(2, graph.output_layer.shape.size)
    )
    gc.disable()
    try:
        with Storages() as storages:
            for iteration in range(1, 7):
                loss(torch.rand(2, *graph.input), truths).backward()
                optimizer.step(iteration, 1e-4, 1)
                counts.append(len(storages.alive))
    finally:
        gc.enable()
    assert counts[1] > 0 and len(set(counts[1:])) == 1, counts
