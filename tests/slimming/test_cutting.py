"""Removing channels that do nothing must change nothing."""

import os
import shutil
from contextlib import suppress

import numpy as np
import pytest
import torch

from darknet_py import DarknetError
from darknet_py.cfg.graph import read_graph
from darknet_py.parity.seeded import seeded_image, seeded_network
from darknet_py.slimming.choosing import choose_channels, measure_importance
from darknet_py.slimming.coupling import FIXED, Coupling, groups_of, mixes_channels
from darknet_py.slimming.cutting import by_channel, width_edits
from darknet_py.slimming.pruning import remove_channels
from darknet_py.slimming.refitting import refit_readers
from darknet_py.templates.editing import Edit, edited

from ..cfg.test_zoo import rows
from ..parity.miniatures import COUNT, miniature
from ..support import SHARED, conv, net, section, write_cfg, yolo

pytestmark = pytest.mark.filterwarnings("ignore::darknet_py.errors.DarknetWarning")
HEAD = conv(14, 1, "linear") + yolo()
# The suite takes every sixth public cfg, and narrows the large ones. This variable takes all, at their full width.
ALL_CFGS = bool(os.environ.get("DARKNET_PY_SLIM_ALL_CFGS"))
PUBLIC_CFGS = [row["cfg"] for row in rows("image")][:: 1 if ALL_CFGS else 6] if SHARED.is_dir() else []


def chosen_at_random(graph, share):
    coupling = Coupling(graph)
    times = {layer.index: layer.flops for layer in graph.layers}
    return choose_channels(graph, coupling, np.random.default_rng(0).random(coupling.count), times, share)


def any_bundles(graph, seed):
    """Unlike `choose_channels`, it minds no widths, so it cuts the narrowest layers too."""
    coupling, random = Coupling(graph), np.random.default_rng(seed)
    bundles = coupling.bundles(random.random(coupling.count))
    stays = random.random(coupling.count) < 0.5
    stays[[FIXED, *(bundles[random.choice(numbers)] for numbers in coupling.numbers.values())]] = True
    return {index: stays[bundles[numbers]] for index, numbers in coupling.numbers.items()}


@torch.no_grad()
def stop_reading(network, kept):
    for layer in network.layers:
        if mixes_channels(spec := layer.spec):
            weight, output_axis, input_axis = by_channel(spec, layer.weight)
            by_group = weight.movedim((output_axis, input_axis), (0, 1)).chunk(groups_of(spec))
            for part, stays in zip(by_group, np.split(kept[spec.sources[0]], groups_of(spec)), strict=True):
                part[:, ~stays] = 0


@torch.no_grad()
def largest_change(network, slimmer, images=None):
    images = torch.from_numpy(seeded_image(network.graph))[None] if images is None else images
    pairs = zip(network(images), slimmer(images), strict=True)
    return max(float((whole - slim).abs().max() / whole.abs().max().clamp(min=1e-30)) for whole, slim in pairs)


def assert_cut_changes_nothing(graph, kept, folder):
    network = seeded_network(graph)
    stop_reading(network, kept)
    slimmer = remove_channels(network, kept, folder / "slim.cfg")
    assert [layer.shape.channels for layer in slimmer.graph.layers] == [kept[i].sum() for i in range(len(graph.layers))]
    assert largest_change(network, slimmer) <= 1e-4
    return slimmer


@pytest.mark.parametrize("dialect", ["pjreddie", "alexeyab"])
def test_every_kind_of_layer(dialect, tmp_path):
    shrunk = 0
    for number in range(COUNT):
        graph = read_graph(write_cfg(tmp_path, miniature(dialect, number)), dialect=dialect)
        shrunk += assert_cut_changes_nothing(graph, any_bundles(graph, number), tmp_path).graph.flops < graph.flops
    assert shrunk > 0.8 * COUNT


@pytest.mark.parametrize(
    "body",
    [
        conv(16) + conv(24, groups=4) + conv(48, groups=2),
        conv(16) + conv(32, groups=16) + conv(32, groups=32),
        conv(16) + conv(16) + section("route", layers=[-1, -2], groups=4, group_id=2) + conv(8, groups=2),
        conv(16) + conv(16) + conv(16, share_index=1) + section("shortcut", from_=0),
        conv(16) + section("deconvolutional", filters=12, size=2, stride=2, activation="leaky"),
        conv(16) + section("connected", output=20, batch_normalize=1) + section("connected", output=12),
    ],
)
def test_groups_and_shared_weights(body, tmp_path):
    graph = read_graph(write_cfg(tmp_path, net(8, 8) + body + HEAD))
    slimmer = [assert_cut_changes_nothing(graph, any_bundles(graph, seed), tmp_path) for seed in range(5)]
    assert sum(each.graph.flops < graph.flops for each in slimmer) >= 3


@pytest.mark.parametrize("name", PUBLIC_CFGS)
def test_public_cfgs(name, cli, tmp_path):
    graph = read_graph(SHARED / "cfgs" / name)
    for side in (256, 128, 64, 32):
        with suppress(DarknetError):
            graph = graph.with_net_keys(width=side, height=side) if side < graph.net.width else graph
    edits = [Edit(graph.net, "width", graph.net.width), Edit(graph.net, "height", graph.net.height)]
    if not ALL_CFGS and graph.parameters > 2e6:
        edits += width_edits(graph, {index: int(stays.sum()) for index, stays in chosen_at_random(graph, 0.1).items()})
    shutil.copytree(SHARED / "cfgs/data", tmp_path / "data")  # the class trees
    graph = read_graph(write_cfg(tmp_path, edited(graph, edits)))
    slimmer = assert_cut_changes_nothing(graph, chosen_at_random(graph, 0.5), tmp_path)
    assert slimmer.graph.flops < graph.flops
    slimmer.save_weights("slim.weights")
    status, out, _ = cli("check", "slim.cfg", "--weights", "slim.weights")
    (tmp_path / "slim.weights").unlink()
    assert status == 0, out


def test_widths_are_those_that_hardware_likes(tmp_path):
    graph = read_graph(write_cfg(tmp_path, net() + conv(100) + conv(30) + conv(6) + conv(200) + HEAD))
    for share in (0.5, 0.2, 0):
        widths = [int(chosen_at_random(graph, share)[index].sum()) for index in range(5)]
        assert all(widths[i] in (graph.layers[i].filters, 8, 24) or widths[i] % 16 == 0 for i in range(5))
    assert widths == [8, 8, 6, 8, 14]


def test_the_time_is_taken_from_the_layers_that_are_measured_to_be_slow(tmp_path):
    graph = read_graph(write_cfg(tmp_path, net() + conv(64) + conv(64) + conv(64) + conv(64) + HEAD))
    coupling = Coupling(graph)
    kept = choose_channels(graph, coupling, np.ones(coupling.count), {0: 0.01, 1: 0.01, 2: 0.01, 3: 5}, 0.5)
    assert kept[0].all() and kept[1].all() and 0.3 < kept[2].mean() * kept[3].mean() <= 0.5


def test_the_dead_channels_are_the_ones_chosen(tmp_path):
    split = section("route", layers=-1, groups=2, group_id=1)
    body = conv(32, batch_normalize=1) + split + conv(32, batch_normalize=1) + section("route", layers=[-1, 0])
    network = seeded_network(graph := read_graph(write_cfg(tmp_path, net(16, 16) + body + HEAD)))
    random = np.random.default_rng(0)
    dead = {0: [*random.permutation(16)[:8], *16 + random.permutation(16)[:8]], 2: random.permutation(32)[:8]}
    with torch.no_grad():
        for index, channels in dead.items():
            network.layers[index].scale[channels] = network.layers[index].bias[channels] = 0
    coupling = Coupling(graph)
    truths = torch.tensor([[[1, 0.5, 0.5, 0.3, 0.3]]] * 2)
    importance = measure_importance(network, coupling, [(torch.rand(2, 3, 16, 16), truths)] * 2)
    kept = choose_channels(graph, coupling, importance, {2: 1}, 0.38)
    assert all(set(np.flatnonzero(~kept[index])) == set(channels) for index, channels in dead.items())
    assert largest_change(network, remove_channels(network, kept, tmp_path / "slim.cfg")) <= 1e-5


def test_a_rare_classs_channel_counts_beside_a_common_ones(tmp_path):
    network = seeded_network(graph := read_graph(write_cfg(tmp_path, net(16, 16) + conv(2) + HEAD)))
    first, last = network.layers[:2]
    with torch.no_grad():
        first.weight[:], first.bias[:], last.weight[:], last.bias[:] = 0, 1, 0, 0
        for label in (0, 1):  # only this channel speaks for this class
            last.weight[5 + label :: 7, label], last.bias[5 + label :: 7] = 1, -8
    truths = torch.tensor([[[index == 0, (index + 0.5) / 16, 0.5, 0.3, 0.3] for index in range(16)]] * 2)
    coupling = Coupling(graph)
    importance = measure_importance(network, coupling, [(torch.rand(2, 3, 16, 16), truths)] * 2)
    common, rare = importance[coupling.numbers[0]]
    assert 0.3 < rare / common < 0.4  # a quarter against three; by the loss alone, it would be 1 against 15²


@pytest.mark.parametrize(
    "reader", [conv(8, 3, pad=0, batch_normalize=1), conv(8, 1, groups=2), section("connected", output=8)]
)
def test_refitting_hands_a_channels_work_to_its_twin(reader, tmp_path):
    graph = read_graph(write_cfg(tmp_path, net() + conv(8) + conv(8, activation="linear") + reader + HEAD))
    network, images = seeded_network(graph), torch.rand(8, 3, 32, 32)
    with torch.no_grad():
        network.layers[1].weight[1::2] = -2 * network.layers[1].weight[::2]
        network.layers[1].bias[1::2] += 1
    kept = {index: np.ones(len(numbers), bool) for index, numbers in Coupling(graph).numbers.items()}
    kept[1][1::2] = False
    dropped = remove_channels(network, kept, tmp_path / "slim.cfg")
    changed = seeded_network(graph)
    changed.load_state_dict(network.state_dict())
    refit_readers(changed, kept, images.chunk(4))
    refitted = remove_channels(changed, kept, tmp_path / "slim.cfg")
    assert largest_change(network, refitted, images) < 0.05 * largest_change(network, dropped, images)
