"""Cfg text, models and optional resources for the tests."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch

from darknet_py.cfg.graph import read_graph
from darknet_py.parity.oracle import find_library
from darknet_py.parity.seeded import seeded_network

ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("DARKNET_PY_SHARED") or ROOT.parent / "shared")
BOX_TOLERANCE = 1e-3
TREE = (-1, -1, -1, 0, 0, 2, 2, 2, 4, 4)  # each class's parent
IN_CI = bool(os.environ.get("CI"))

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the reference models in ../shared are absent")


def section(name, **keys):
    written = {key.rstrip("_"): ",".join(map(str, v)) if isinstance(v, list) else v for key, v in keys.items()}
    return f"[{name}]\n" + "".join(f"{key}={value}\n" for key, value in written.items())


def net(width=32, height=32, channels=3, **keys):
    return section("net", width=width, height=height, channels=channels, **keys)


def conv(filters, size=3, activation="leaky", **keys):
    return section("convolutional", filters=filters, size=size, activation=activation, **{"pad": 1, **keys})


def yolo(classes=2, **keys):
    return section("yolo", **{"classes": classes, "num": 2, "anchors": [6, 8, 14, 10], **keys})


def detector_cfg(classes=2, channels=3, **yolo_keys):
    """Line 5 is the first layer."""
    body = conv(8, stride=2, batch_normalize=1) + conv(8, stride=2, batch_normalize=1)
    return net(48, 32, channels) + body + conv(2 * (classes + 5), 1, "linear") + yolo(classes, **yolo_keys)


def write_cfg(folder, text, name="net.cfg"):
    path = Path(folder, name)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    if b"tree=net.tree" in path.read_bytes():
        Path(folder, "net.tree").write_text("".join(f"n{index} {parent}\n" for index, parent in enumerate(TREE)))
    return path


def write_model(folder, text, seed=0, dialect=None):
    cfg = write_cfg(folder, text)
    seeded_network(read_graph(cfg, dialect=dialect), seed).save_weights(cfg.with_suffix(".weights"))
    return cfg, cfg.with_suffix(".weights")


def noise(height=40, width=56, channels=3, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)


def as_rows(found):
    """Class, score, cx, cy, w, h."""
    return np.column_stack([found.class_id, found.confidence, found.relative])


def unmatched(ours, theirs):
    """How many rows of class, score, cx, cy, w, h have no partner of their own on the other side."""
    free = np.ones(len(ours), bool)
    for row in theirs:
        close = np.flatnonzero(free & (np.abs(ours - row).max(1) <= BOX_TOLERANCE))
        free[close[:1]] = False
    matched = len(ours) - int(free.sum())
    return len(ours) + len(theirs) - 2 * matched


def library_or_none(dialect):
    library = find_library(dialect)
    assert library or not (IN_CI and dialect == "pjreddie"), "CI must compare with a live Darknet"
    return library


def live_library(dialect="pjreddie"):
    return library_or_none(dialect) or pytest.skip(f"there is no {dialect} libdarknet here")


def official_weights(name):
    path = ROOT / "weights" / f"{name}.weights"
    assert path.exists() or not (IN_CI and SHARED.is_dir()), f"CI must have {path.name}"
    return path if path.exists() else pytest.skip(f"needs `python -m darknet_py pull {name}`")
