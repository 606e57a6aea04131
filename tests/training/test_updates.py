"""The schedule and the optimiser against Darknet's formulas, written out naively."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch

import darknet_py
from darknet_py import DarknetError
from darknet_py.cfg.graph import read_graph
from darknet_py.training.optimizer import Optimizer
from darknet_py.training.schedule import Sizes, learning_rate

from ..support import ROOT, conv, net, section, write_cfg, write_model, yolo
from ..training_project import training_cfg


@pytest.mark.parametrize(
    "keys, iteration, factor",
    [
        ({}, 7, 1),
        ({"burn_in": 10, "policy": "poly"}, 5, 0.5**4),
        ({"burn_in": 10, "policy": "poly", "power": 2}, 25, 0.75**2),
        ({"policy": "step", "step": 10, "scale": 0.5}, 29, 0.25),
        ({"policy": "steps", "steps": [5, 9, 20], "scales": [2, 3, 0.1]}, 9, 6),
        ({"policy": "exp", "gamma": 0.9}, 3, 0.729),
        ({"policy": "sigmoid", "gamma": 0.2, "step": 10}, 15, 1 / (1 + math.e)),
        ({"policy": "random", "power": 2}, 1, np.random.default_rng(0).random() ** 2),
        ({"policy": "sgdr", "sgdr_cycle": 10, "learning_rate_min": 0.1}, 20, 0.6),
    ],
)
def test_policies(keys, iteration, factor, tmp_path):
    options = read_graph(write_cfg(tmp_path, net(learning_rate=0.5, max_batches=100, **keys) + conv(1))).training
    assert learning_rate(options, iteration, np.random.default_rng(0)) == pytest.approx(0.5 * factor)


def test_random_sizes():
    graph = read_graph(ROOT / "cfgs/yolov3-tiny.cfg")
    sizes = Sizes(graph, 0)
    assert {sizes.at(iteration) for iteration in range(1, 3000)} == {(side, side) for side in range(320, 609, 32)}
    assert len({sizes.at(iteration) for iteration in range(11, 21)}) == 1 and sizes.at(500_100) == (608, 608)
    sizes = Sizes(read_graph(graph.path, dialect="alexeyab", size=(416, 256)), 0)
    widths, heights = zip(*(sizes.at(iteration) for iteration in range(1, 3000)), strict=True)
    assert (min(widths), min(heights), max(widths), max(heights)) == (320, 224, 608, 384)
    assert sizes.at(1) == sizes.at(500_200) == (608, 384)


def test_random_sizes_that_the_net_cannot_take(tmp_path):
    body = conv(2) + conv(2, stride=64) + section("upsample", stride=64) + section("route", layers=[-1, 0])
    with pytest.raises(DarknetError, match="Write random=0"):
        Sizes(read_graph(write_cfg(tmp_path, net(64, 64) + body + conv(14) + yolo(random=1))), 0)


@pytest.mark.parametrize("loss_scale", [1, 8])
@pytest.mark.parametrize("adam", [0, 1])
def test_the_update_rule(adam, loss_scale, tmp_path):
    text = net(batch=4, momentum=0.8, decay=0.1, adam=adam, eps=0.3, clip=0.2, loss_scale=loss_scale) + conv(
        2, batch_normalize=1, learning_rate=0.5
    )
    network = darknet_py.load(*write_model(tmp_path, text))
    optimizer, parameters = Optimizer(network), dict(network.layers[0].named_parameters())
    expected = {name: [parameter.detach().clone(), 0, 0] for name, parameter in parameters.items()}
    for step, rate in enumerate([0.1, 0.3, 0.05], 1):
        for name, (weight, first, second) in expected.items():
            summed_delta = torch.randn_like(weight)
            parameters[name].grad = -summed_delta / 2  # two passes of two images
            update = loss_scale * summed_delta - 0.1 * 4 * weight * (adam or loss_scale * (name == "weight"))
            scaled_rate = 0.5 * rate / loss_scale
            if adam:
                first, second = 0.9 * first + 0.1 * update, 0.999 * second + 0.001 * update**2
                weight = weight + scaled_rate * first / (1 - 0.9**step) / ((second / (1 - 0.999**step)).sqrt() + 0.3)
            else:
                first = 0.8 * first + update
                weight = weight + scaled_rate / 4 * first
            expected[name] = [weight.clamp(-0.2, 0.2) if name == "weight" else weight, first, second]
        optimizer.step(step, rate, passes=2)
    torch.testing.assert_close(parameters, {name: values[0] for name, values in expected.items()})


def test_the_moving_average_replaces_the_weights_1000_before_the_end(tmp_path):
    network = darknet_py.load(write_cfg(tmp_path, net(ema_alpha=0.75, max_batches=2006) + conv(1)))
    optimizer, bias = Optimizer(network), network.layers[0].bias
    for iteration, value in zip(range(1002, 1007), (99, 16, 0, 0, 99), strict=True):
        bias.data.fill_(value)
        optimizer.step(iteration, 0, 1)
    assert bias.item() == 16 * 0.75**2


@pytest.mark.parametrize(
    "dialect, key, changes",
    [
        ("pjreddie", {"stopbackward": 1}, ["weight rolling_mean", "weight rolling_mean"]),
        ("alexeyab", {"stopbackward": 1}, ["", "weight rolling_mean"]),
        ("alexeyab", {"stopbackward": 6}, ["weight rolling_mean"] * 2),
        ("alexeyab", {"stopbackward": 5}, ["weight bias rolling_mean"] * 2),
        ("alexeyab", {"onlyforward": 1}, ["weight rolling_mean"] * 2),
        ("alexeyab", {"train_only_bn": 1}, ["rolling_mean"] * 2),
        ("alexeyab", {"dont_update": 6}, ["weight bias rolling_mean", "rolling_mean"]),
        ("pjreddie", {"onlyforward": 1}, ["weight bias rolling_mean"] * 2),
    ],
)
def test_stopped_layers(dialect, key, changes, train):
    """Weights change by decay even without a gradient; biases do not."""
    before = darknet_py.load(*write_model(Path(), training_cfg())).layers
    train("net.weights", "--dialect", dialect, second=key)
    after = darknet_py.load("net.cfg", "backup/net_final.weights").layers
    arrays = ("weight", "bias", "rolling_mean")
    changed = [
        " ".join(name for name in arrays if (getattr(before[i], name) != getattr(after[i], name)).any())
        for i in (0, 2, 3)
    ]
    assert changed == [*changes, " ".join(arrays)]


def stepped(optimizer, network, iterations, gradient=1.0):
    for iteration in iterations:
        for parameter in network.parameters():
            parameter.grad = torch.full_like(parameter, gradient)
        optimizer.step(iteration, 0.1, 1)


@pytest.mark.parametrize("dialect, change", [("pjreddie", -0.1), ("alexeyab", -0.5)])
def test_only_pjreddie_gives_adam_to_connected_layers(dialect, change, tmp_path):
    text = net(4, 4, adam=1, decay=0) + conv(1) + section("connected", output=1)
    network = darknet_py.load(write_cfg(tmp_path, text), dialect=dialect)
    stepped(Optimizer(network), network, [1], gradient=5)
    assert [layer.bias.item() for layer in network.layers] == pytest.approx([-0.1, change])


def test_a_run_with_adam_in_its_connected_layers_resumes_exactly(tmp_path):
    """Side files of format 1 may hold such state under alexeyab."""
    model = write_model(tmp_path, net(4, 4, adam=1, eps=1e-6) + conv(1) + section("connected", output=1))
    unbroken = darknet_py.load(*model, dialect="pjreddie")
    first = Optimizer(unbroken)
    stepped(first, unbroken, [1, 2])
    unbroken.save_weights(model[1])
    resumed = darknet_py.load(*model, dialect="alexeyab")
    second = Optimizer(resumed)
    with pytest.warns(darknet_py.DarknetWarning, match="began with Adam"):
        second.restore(first.state())
    stepped(first, unbroken, [3], gradient=-3)
    stepped(second, resumed, [3], gradient=-3)
    torch.testing.assert_close((resumed.state_dict(), second.state()), (unbroken.state_dict(), first.state()))


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_alexeyab_drops_a_nan_update_with_its_momentum(bad, tmp_path):
    network = darknet_py.load(write_cfg(tmp_path, net(momentum=0.5, decay=0) + conv(1, 1)), dialect="alexeyab")
    optimizer, weight = Optimizer(network), network.layers[0].weight
    weight.data.zero_()
    stepped(optimizer, network, [1])
    weight.grad = torch.tensor([bad, 1, 1]).view_as(weight)
    optimizer.step(2, 0.1, 1)
    assert weight.flatten().tolist() == pytest.approx([-0.1, -0.25, -0.25])


@pytest.mark.parametrize("adam", [0, 1])
@pytest.mark.parametrize("key", [{"dont_update": 3}, {"burnin_update": 2}])
def test_updates_that_are_put_off(key, adam, tmp_path):
    """Darknet's array of updates keeps adding up until the first update. That also holds across a checkpoint."""
    network = darknet_py.load(write_cfg(tmp_path, net(burn_in=2, momentum=0.5, decay=0, adam=adam) + conv(1, **key)))
    expected = update = first = second = 0
    state = {}
    for iteration in range(1, 7):
        optimizer = Optimizer(network)
        optimizer.restore(state)
        stepped(optimizer, network, [iteration])
        state, update = optimizer.state(), update + 1
        if iteration >= 4 and adam:
            first, second, update = 0.9 * first + 0.1 * update, 0.999 * second + 0.001 * update**2, 0
            expected -= 0.1 * first / (1 - 0.9**iteration) / math.sqrt(second / (1 - 0.999**iteration))
        elif iteration >= 4:
            expected, update = expected - 0.1 * update, 0.5 * update
        assert network.layers[0].bias.item() == pytest.approx(expected, rel=1e-4)


def test_a_net_that_only_gathers_statistics_still_trains(train):
    before = darknet_py.load(*write_model(Path(), training_cfg())).state_dict()
    train("net.weights", head={"train_only_bn": 1})
    after = darknet_py.load("net.cfg", "backup/net_final.weights").state_dict()
    assert all(torch.equal(before[name], after[name]) != ("rolling" in name) for name in before)
