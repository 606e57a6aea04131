"""Anchors by k-means over the labels' shapes."""

import numpy as np
import torch

from ..cfg.graph import Graph
from ..cfg.layers.heads import Region
from ..data.dataset import Dataset
from ..errors import DarknetError, warn
from ..io.images import upright_size
from ..ops.boxes import shape_iou
from ..utils.arrays import Floats

_RESTARTS = 5
_MOST_ROUNDS = 300
_LEAST_SIDE = 1  # pixel
_MOST_BOXES = 50_000  # a random sample of this many places the means as well as all would


def fit_anchors(dataset: Dataset, count: int, width: int, height: int, graph: Graph | None) -> tuple[str, float]:
    """The value for `anchors=`, and the boxes' mean IoU with their best anchor."""
    if len(dataset.rows) < count:
        raise DarknetError(f"{dataset.path}: {len(dataset.rows)} boxes are too few for {count} anchors. Ask for fewer.")
    sides = dataset.rows[:, 3:] * (width, height)
    if graph and graph.letterbox:
        sizes = np.array([_size_or(image, (width, height)) for image in dataset.images])
        sizes = sizes.repeat(np.diff(dataset.starts), 0)
        sides = dataset.rows[:, 3:] * sizes * ((width, height) / sizes).min(1, keepdims=True)
    anchors, fit = cluster(sides.clip(_LEAST_SIDE).astype(np.float32), count)
    if graph and isinstance(head := graph.heads[-1], Region):  # in cells
        return ", ".join(f"{w:.3f},{h:.3f}" for w, h in anchors * head.shape.width / graph.net.width), fit
    return ", ".join(f"{w:.0f},{h:.0f}" for w, h in anchors), fit


def cluster(sides: Floats, count: int, seed: int = 0) -> tuple[Floats, float]:
    """From (n, 2) widths and heights: the anchors, smallest first, and the boxes' mean IoU with their best one."""
    random = np.random.default_rng(seed)
    sides = random.permutation(sides)[:_MOST_BOXES]
    attempts = [_settle(sides, _spread_out(sides, count, random)) for _ in range(_RESTARTS)]
    fits = [float(_fits(sides, anchors).max(1).mean()) for anchors in attempts]
    best = attempts[int(np.argmax(fits))]
    return best[best.prod(1).argsort()], max(fits)


def _size_or(image: str, fallback: tuple[int, int]) -> tuple[int, int]:
    try:
        return upright_size(image)
    except DarknetError as error:
        warn(f"{error} Its boxes are taken as they would be without letterboxing.")
        return fallback


def _fits(sides: Floats, anchors: Floats) -> Floats:
    return shape_iou(torch.from_numpy(sides)[:, None], torch.from_numpy(anchors)).numpy()


def _spread_out(sides: Floats, count: int, random: np.random.Generator) -> Floats:
    """k-means++: each start is likelier the worse the ones before fit it."""
    anchors = sides[:1]
    while len(anchors) < count:
        misfit = (1 - _fits(sides, anchors).max(1).astype(np.float64)) ** 2 + 1e-12
        anchors = np.vstack([anchors, sides[random.choice(len(sides), p=misfit / misfit.sum())]])
    return anchors


def _settle(sides: Floats, anchors: Floats) -> Floats:
    for _ in range(_MOST_ROUNDS):
        nearest = _fits(sides, anchors).argmax(1)
        members = np.bincount(nearest, minlength=len(anchors))[:, None]
        sums = np.stack([np.bincount(nearest, side, len(anchors)) for side in sides.T], 1)
        previous, anchors = anchors, np.where(members > 0, sums / np.maximum(members, 1), anchors).astype(np.float32)
        if np.allclose(previous, anchors, rtol=1e-4):
            break
    return anchors
