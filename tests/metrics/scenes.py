"""Detections and labels that are written out, or drawn at random, with no network."""

import numpy as np

from darknet_py import Detections
from darknet_py.metrics.matching import match

from ..support import ROOT

SHAPES = ROOT / "cfgs/shapes.cfg", ROOT / "weights/shapes.weights"


def found(rows, size=(400, 400)):
    """From rows of class, score, cx, cy, w, h."""
    rows = np.array(sorted(map(tuple, rows), key=lambda row: -row[1]), np.float32).reshape(-1, 6)
    return Detections.from_relative(rows[:, 2:], rows[:, 1], rows[:, 0], (), size)


def scene(detections, labels, path=""):
    return match(found(detections), np.array(labels, np.float32).reshape(-1, 5), path=path)


def random_scene(random, classes, path=""):
    """Up to 12 objects, with errors of every kind."""
    count = random.integers(13)
    boxes = np.column_stack([random.uniform(0.1, 0.9, (count, 2)), random.uniform(0.04, 0.3, (count, 2))])
    labels = np.column_stack([random.integers(classes, size=count), boxes])
    tries = labels.repeat(random.integers(4, size=count), 0)
    tries[:, 1:3] += random.normal(0, 0.15, (len(tries), 2)) * tries[:, 3:]
    is_confused = random.random(len(tries)) < 0.2
    tries[is_confused, 0] = random.integers(classes, size=is_confused.sum())
    strays = np.column_stack([random.integers(classes, size=2), random.random((2, 2)), np.full((2, 2), 0.1)])
    rows = np.vstack([tries, strays])
    return scene(np.insert(rows, 1, random.random(len(rows)), axis=1), labels, path)
