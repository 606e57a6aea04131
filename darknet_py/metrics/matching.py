"""Pairs the detections in one image with its labelled boxes, the truths.

The rules are those of `validate_detector_map` in AlexeyAB's detector.c, and of pycocotools for COCO's figure.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..ops.boxes import iou
from ..results.detections import Detections
from ..utils.arrays import Floats

Flags = NDArray[np.bool_]
Indices = NDArray[np.int32]
_COCO_IOUS = np.linspace(0.5, 0.95, 10)
_COCO_MAX_DETECTIONS = 100  # for each image and class


class Truths(NamedTuple):
    """Columns, with a row for each labelled box."""

    image: Indices
    class_id: Indices
    box: Floats  # cx, cy, w, h, as fractions of the image


class Matches(NamedTuple):
    """Columns, with a row for each detection. Where an IoU is 0, the truth beside it means nothing."""

    image: Indices
    class_id: Indices
    score: Floats
    box: Floats
    truth: Indices  # the truth of the same class that it overlaps most
    iou: Floats
    other_truth: Indices  # the same among the other classes, which tells a wrong class from background
    other_iou: Floats
    difficult_iou: Floats  # with a box that counts neither way
    coco_hits: Flags  # (detections, 10): a true positive at each of COCO's IoU thresholds
    coco_counted: Flags

    def select(self, rows: NDArray[np.bool_ | np.integer]) -> "Matches":
        return Matches._make(column[rows] for column in self)

    def hits(self, iou_threshold: float) -> Flags:
        """The true positives. The rows of each class must be in order of score, best first.

        A detection can claim only the truth that it overlaps most. If a better detection has claimed that one, it is
        a false positive, even when a second truth lies close enough.
        """
        hits = np.zeros(len(self.iou), bool)
        hits[first_claims(np.flatnonzero(self.iou > iou_threshold), self.truth)] = True
        return hits

    def counted(self, iou_threshold: float) -> Flags:
        """False for a detection that found only a difficult box."""
        return (self.iou > iou_threshold) | (self.difficult_iou <= iou_threshold)


class ImageMatches(NamedTuple):
    matches: Matches
    truths: Truths
    path: str
    size: tuple[int, int]  # width and height, in pixels


def match(found: Detections, labels: Floats, difficult: Floats | None = None, path: str = "") -> ImageMatches:
    """`labels` and `difficult` have rows of class, cx, cy, w, h."""
    same, other = _ious(found, labels)  # each (detections, truths + 1)
    matches = Matches(
        image=np.zeros(len(found), np.int32),
        class_id=found.class_id.astype(np.int32),
        score=found.confidence,
        box=found.relative,
        truth=same.argmax(1).astype(np.int32),
        iou=same.max(1),
        other_truth=other.argmax(1).astype(np.int32),
        other_iou=other.max(1),
        difficult_iou=np.zeros(len(found), np.float32) if difficult is None else _ious(found, difficult)[0].max(1),
        coco_hits=_coco_hits(same),
        coco_counted=_rank_in_class(found.class_id) < _COCO_MAX_DETECTIONS,
    )
    truths = Truths(np.zeros(len(labels), np.int32), labels[:, 0].astype(np.int32), labels[:, 1:])
    return ImageMatches(matches, truths, path, found.image_size or (0, 0))


def combine(by_image: Sequence[ImageMatches]) -> tuple[Matches, Truths]:
    """The tables of a whole data set, with the detections sorted by class, and within it best first."""
    matches = Matches._make(map(np.concatenate, zip(*(each.matches for each in by_image), strict=True)))
    truths = Truths._make(map(np.concatenate, zip(*(each.truths for each in by_image), strict=True)))
    images = np.arange(len(by_image), dtype=np.int32)
    truths = truths._replace(image=images.repeat([len(each.truths.image) for each in by_image]))
    image = images.repeat([len(each.matches.image) for each in by_image])
    first_truth = truths.image.searchsorted(images).astype(np.int32)[image]
    matches = matches._replace(
        image=image, truth=matches.truth + first_truth, other_truth=matches.other_truth + first_truth
    )
    return matches.select(np.lexsort((-matches.score, matches.class_id))), truths


def first_claims(rows: NDArray[np.int64], truth: Indices) -> NDArray[np.int64]:
    """Of these rows, the first to name each truth."""
    return rows[np.unique(truth[rows], return_index=True)[1]]


def _ious(found: Detections, labels: Floats) -> tuple[Floats, Floats]:
    """With the truths of each detection's class, and with the others. A last column of 0 serves an empty image."""
    same, other = np.zeros((2, len(found), len(labels) + 1), np.float32)
    all_pairs = iou(found.relative[:, None], labels[:, 1:])
    same[:, :-1] = all_pairs * (found.class_id[:, None] == labels[:, 0])
    other[:, :-1] = all_pairs - same[:, :-1]
    return same, other


def _coco_hits(ious: Floats) -> Flags:
    """COCO's rule differs from Darknet's: a detection claims the best truth that is still free."""
    hits = np.zeros((len(ious), len(_COCO_IOUS)), bool)
    free = np.ones((len(_COCO_IOUS), ious.shape[1]), bool)
    for row in np.flatnonzero(ious.max(1) >= _COCO_IOUS[0]):
        offers = ious[row] * free  # (10, truths + 1)
        hits[row] = offers.max(1) >= _COCO_IOUS
        free[hits[row], offers.argmax(1)[hits[row]]] = False
    return hits


def _rank_in_class(class_id: NDArray[np.int64]) -> NDArray[np.int64]:
    """How many earlier rows have each row's class."""
    order = class_id.argsort(kind="stable")
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order)) - class_id[order].searchsorted(class_id[order])
    return rank
