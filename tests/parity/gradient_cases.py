"""Small nets in which a CPU build's backward pass is sound, each with a layer or key to be checked in training."""

import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np

from darknet_py.cfg.graph import read_graph
from darknet_py.cfg.layers.softmax import NO_TRUTH

from ..support import ROOT, TREE, conv, net, section, write_model

BATCH = 3
COST, POOLED = section("cost"), conv(len(TREE), activation="linear") + section("avgpool")
# Convolutions and [sam] overwrite their input's delta. Behind a copy, that loses no other branch's.
COPY = section("upsample", stride=1)


def branches(*joins):
    return COPY + conv(4, activation="logistic") + COPY + conv(4) + "".join(joins) + COST


def weighted(kind, normalization):
    return branches(section("shortcut", from_=[-3, -5], weights_type=kind, weights_normalization=normalization))


BOTH = {
    "softmax": POOLED + section("softmax"),
    "softmax-cost": POOLED + section("softmax", groups=2, temperature=2) + section("cost", scale=0.5),
    "softmax-noloss": POOLED + section("softmax", noloss=1) + COST,
    "tree": POOLED + section("softmax", tree="net.tree"),
    "masked": POOLED + section("cost", type="masked"),
    "activation": section("activation", activation="tanh") + conv(3) + COST,
    "normalization": section("normalization", size=3, alpha=0.2) + conv(3) + COST,
}
CASES = {
    "pjreddie": BOTH
    | {
        "L1": section("cost", type="L1"),
        "logistic": conv(2, activation="linear") + section("logistic"),
        "l2norm": section("l2norm") + conv(3) + COST,
        "deconvolutional": section("deconvolutional", filters=3, size=4, stride=2, padding=1, activation="leaky")
        + COST,
        "deconv": section("deconv", filters=2, size=3, stride=3, pad=1) + section("deconv", filters=3, size=2) + COST,
    },
    "alexeyab": BOTH
    | {
        "smooth": section("upsample", stride=1, scale=3) + section("cost", type="smooth"),
        "sam": COPY + conv(4, activation="logistic") + section("sam", from_=-3, activation="leaky") + COST,
        "scale_channels": section("avgpool") + conv(4, 1, "logistic") + section("scale_channels", from_=-3) + COST,
        "scale_wh": COPY + conv(1, activation="logistic") + section("scale_channels", from_=-3, scale_wh=1) + COST,
        "reorg3d": section("reorg3d", stride=2) + conv(3) + COST,
        "local_avgpool": section("local_avgpool", size=3, stride=2) + conv(3) + COST,
        "maxpool_depth": section("maxpool", maxpool_depth=1, out_channels=2) + conv(3) + COST,
        "shortcut": branches(section("shortcut", from_=[-3, -5])),
        "per_feature": weighted("per_feature", "relu"),
        "per_channel": weighted("per_channel", "softmax"),
        "share_index": conv(4) + conv(4, share_index=1, dilation=2) + conv(4, share_index=1) + COST,
        "batchnorm": section("batchnorm") + conv(3) + COST,
    },
}


class Update(NamedTuple):
    start: np.ndarray  # the bytes of a .weights file
    end: np.ndarray
    loss: float


def make(dialect, name, folder):
    """The graph, inputs and truths."""
    side = 64 if name == "batchnorm" else 6  # CPU builds divide the variance by n - 1, which a large n hides
    decay = 0 if name.startswith("per_") else 0.1  # only CPU builds decay a shortcut's weights
    text = net(side, side + 2, batch=BATCH, learning_rate=0.05, decay=decay) + conv(4) + CASES[dialect][name]
    cfg, weights = write_model(folder, text, dialect=dialect)
    if name.startswith("deconv"):  # pjreddie's divides by zero when it loads one, so it must draw its own start
        weights.unlink()
    graph, random = read_graph(cfg, dialect=dialect, cpu_parity=True), np.random.default_rng(0)
    inputs = random.random((BATCH, *graph.input), np.float32)
    truths = (random.random((BATCH, graph.output_layer.shape.size)) < 0.3).astype(np.float32)
    if name == "masked":
        truths[:, ::3] = NO_TRUTH
    return graph, inputs, truths


def ask(library, dialect, root):
    folders = [root / name for name in CASES[dialect]]
    for folder in folders:
        folder.mkdir()
        _, inputs, truths = make(dialect, folder.name, folder)
        np.savez(folder / "case.npz", inputs=inputs, truths=truths)
    command = [sys.executable, "-m", "tests.parity.gradient_oracle", library, *folders]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}  # OpenMP builds race on a shortcut's weights
    subprocess.run(command, cwd=ROOT, env=one_thread, capture_output=True, check=True)
    return {
        folder.name: Update(
            *(np.fromfile(folder / f"{moment}.weights", np.uint8) for moment in ("start", "end")),
            np.load(folder / "loss.npy"),
        )
        for folder in folders
    }
