"""Anchors by k-means over the labels' shapes."""

import numpy as np
import torch

from .boxes import shape_iou
from .weights import Floats

_RESTARTS = 5
_MOST_ROUNDS = 300
_MOST_BOXES = 50_000  # a random sample of this many places the means as well as all would


def cluster(sides: Floats, count: int, seed: int = 0) -> tuple[Floats, float]:
    """From (n, 2) widths and heights: the anchors, smallest first, and the boxes' mean IoU with their best one."""
    random = np.random.default_rng(seed)
    sides = random.permutation(sides)[:_MOST_BOXES]
    attempts = [_settle(sides, _spread_out(sides, count, random)) for _ in range(_RESTARTS)]
    fits = [float(_fits(sides, anchors).max(1).mean()) for anchors in attempts]
    best = attempts[int(np.argmax(fits))]
    return best[best.prod(1).argsort()], max(fits)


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
