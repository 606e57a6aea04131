"""Darknet's array of detections, and the calls that work on it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...ops.nms import nms
from ...utils.arrays import Floats
from ..engine import OBJECTNESS, SCORES

Name = TypeVar("Name")
Box = tuple[float, float, float, float]


class BOX(NamedTuple):
    x: float  # of the centre
    y: float
    w: float
    h: float


class DETECTION(NamedTuple):
    bbox: BOX
    classes: int
    best_class_idx: int  # -1 if no class is left
    prob: Any  # each class's score, which may be assigned to
    objectness: float


class DetectionArray:
    """Indexed like the C array. Its rows are the engine's."""

    def __init__(self, rows: Floats) -> None:
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> DETECTION:
        row = self.rows[index]
        *box, objectness = row[:SCORES].tolist()
        scores = row[SCORES:]
        return DETECTION(BOX(*box), len(scores), int(scores.argmax()) if scores.any() else -1, scores.data, objectness)


class DETNUMPAIR(NamedTuple):
    num: int
    dets: DetectionArray


def do_nms_sort(dets: DetectionArray, total: int, classes: int, thresh: float) -> None:
    """Zero each score whose box overlaps a better one of that class."""
    scores = dets.rows[:total, SCORES : SCORES + classes]
    rows, columns = scores.nonzero()
    values = scores[rows, columns]
    kept = nms(dets.rows[rows, :4], values, columns, thresh)
    scores[...] = 0
    scores[rows[kept], columns[kept]] = values[kept]


def do_nms_obj(dets: DetectionArray, total: int, classes: int, thresh: float) -> None:
    """Sort by objectness, and zero each box that overlaps a better one of any class."""
    rows = dets.rows[:total]
    rows[...] = rows[np.argsort(-rows[:, OBJECTNESS], kind="stable")]
    kept = nms(rows[:, :4], rows[:, OBJECTNESS], np.zeros(len(rows), np.int64), thresh)
    rows[np.delete(np.arange(len(rows)), kept), OBJECTNESS : SCORES + classes] = 0


def remove_negatives(
    detections: DetectionArray, class_names: Sequence[Name], num: int
) -> list[tuple[Name, float, Box]]:
    """Name, score and box, for each box and class that has a score."""
    return _listed(detections, class_names, *detections.rows[:num, SCORES : SCORES + len(class_names)].nonzero())


def remove_negatives_faster(
    detections: DetectionArray, class_names: Sequence[Name], num: int
) -> list[tuple[Name, float, Box]]:
    """Like remove_negatives, with only the best class of each box."""
    scores = detections.rows[:num, SCORES:]
    rows = np.flatnonzero(scores.any(1))
    return _listed(detections, class_names, rows, scores[rows].argmax(1))


def free_detections(dets: DetectionArray, n: int) -> None:
    """Python frees them when the last reference goes."""


def free_batch_detections(pairs: Sequence[DETNUMPAIR], n: int) -> None:
    """Python frees them when the last reference goes."""


def _listed(dets: DetectionArray, names: Sequence[Name], rows: Any, classes: Any) -> list[tuple[Name, float, Box]]:
    found = zip(classes.tolist(), dets.rows[rows, SCORES + classes].tolist(), dets.rows[rows, :4].tolist(), strict=True)
    return [(names[index], score, tuple(box)) for index, score, box in found]
