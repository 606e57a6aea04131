import struct

import numpy as np
import pytest
import torch

import darknet_py
from darknet_py import DarknetError
from darknet_py.cfg.graph import read_graph

from ..support import ROOT, conv, detector_cfg, net, official_weights, section, write_cfg, write_model

EVERY_LAYOUT = (
    net(6, 4)
    + conv(4, batch_normalize=1)
    + conv(2, flipped=1)
    + section("local", filters=2, size=3, pad=1)
    + section("connected", output=5, batch_normalize=1)
)
OLD_HEADER = struct.pack("<3fI", 0.001, 0.9, 0.0005, 77)
HEADERS = {
    "0.1.0": struct.pack("<3iI", 0, 1, 0, 3_000_000_000),
    "0.2.0": struct.pack("<3iQ", 0, 2, 0, 2**40),
    "0.2.5": struct.pack("<3iQ", 0, 2, 5, 64),
    "1.0.0": struct.pack("<3iQ", 1, 0, 0, 64),
    "2015": OLD_HEADER,
}


@pytest.mark.parametrize("header", HEADERS.values(), ids=HEADERS)
def test_any_bytes_survive_a_round_trip(header, tmp_path):
    cfg = write_cfg(tmp_path, EVERY_LAYOUT)
    original = header + np.random.default_rng(0).bytes(4 * read_graph(cfg).weight_floats)
    network = darknet_py.load(cfg, write_cfg(tmp_path, original, "a.weights"))
    network.to(memory_format=torch.channels_last).save_weights(tmp_path / "a.weights")
    assert (tmp_path / "a.weights").read_bytes() == original


def test_official_weights_survive_a_round_trip(tmp_path):
    weights = official_weights("yolov4-tiny")
    darknet_py.load(ROOT / "cfgs/yolov4-tiny.cfg", weights).save_weights(tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == weights.read_bytes()


def test_old_files_hold_connected_weights_transposed(tmp_path):
    cfg = write_cfg(tmp_path, net(1, 1) + section("connected", output=2))
    network = darknet_py.load(cfg, write_cfg(tmp_path, OLD_HEADER + struct.pack("<8f", 0, 0, 1, 2, 3, 4, 5, 6), "w"))
    assert (network.layers[0].weight.tolist(), network.header.seen) == ([[1, 3, 5], [2, 4, 6]], 77)


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda data: data[:-10], r"too short .* end inside layer 2 .*net.cfg:19\). Download"),
        (lambda data: data[: 20 + 4 * 248], r"too short .* just before layer 1 .* backbone"),
        (lambda data: data + bytes(8), r"too long .* left after layer 3"),
        (lambda data: data + bytes(4 * 18 * 3), r"too long .* would fit classes=5"),
        (lambda data: b"", "0 bytes are too few"),
        (lambda data: b"\n\n<!DOCTYPE html><html><head>".ljust(len(data)), "a web page"),
        (lambda data: "<html><title>页面不存在</title></html>".encode(), "a web page"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (lambda data: b"PK\x03\x04" + data, "PyTorch checkpoint"),
        (lambda data: detector_cfg().encode(), "text file"),
        (lambda data: data[:-4] + struct.pack("<f", np.nan), r"weight of layer 2 .* NaN"),
        (lambda data: data[:116] + struct.pack("<f", -1) + data[120:], r"rolling_variance of layer 0"),
    ],
)
def test_weights_that_do_not_fit_are_refused(damage, message, model):
    cfg, weights = model
    weights.write_bytes(damage(weights.read_bytes()))
    with pytest.raises(DarknetError, match=f"net.weights: .*{message}"):
        darknet_py.Detector(cfg, weights)


def test_a_failed_save_leaves_the_old_file(tmp_path):
    cfg, weights = write_model(tmp_path, detector_cfg())
    before, network = weights.read_bytes(), darknet_py.load(cfg, weights)
    network.layers[2].bias = torch.nn.Parameter(torch.zeros(3))
    with pytest.raises(DarknetError, match=r"layer 2 .* shape \(3,\)"):
        network.save_weights(weights)
    assert weights.read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["net.cfg", "net.weights"]
