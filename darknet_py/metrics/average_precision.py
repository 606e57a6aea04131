"""Mean average precision: Darknet's, Pascal VOC's 11-point, and COCO's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from tqdm import tqdm

from ..data.dataset import Dataset
from ..errors import DarknetError
from ..inference.detector import Detector
from ..ops.boxes import iou
from ..results.detections import Detections
from ..utils.arrays import Floats

THRESHOLD = 0.005  # the lowest score that takes part
_COCO_OVERLAPS = np.linspace(0.5, 0.95, 10)
_COCO_MOST_PER_IMAGE = 100  # for each class
Flags = NDArray[np.bool_]


class Matches(NamedTuple):
    """A row for each detection."""

    classes: NDArray[np.int64]
    scores: Floats
    overlap: Floats  # with its truth if it is a true positive by Darknet's rule, else 0
    counted: Flags  # not a hit on a difficult box
    coco_hits: Flags  # at each of COCO's ten overlaps
    coco_counted: Flags


class Curve(NamedTuple):
    recall: NDArray[np.float64]
    precision: NDArray[np.float64]  # the best at this recall or more

    @classmethod
    def of(cls, hits: Flags, truths: int) -> "Curve":
        found = hits.cumsum()
        precision = np.maximum.accumulate((found / np.arange(1, len(hits) + 1))[::-1])[::-1]
        return cls(found / max(1, truths), precision)

    def average_precision(self, points: int = 0) -> float:
        """The area under the curve, or its mean at evenly spaced recalls."""
        if not points:
            return float(np.diff(self.recall, prepend=0) @ self.precision)
        return float(np.append(self.precision, 0)[self.recall.searchsorted(np.linspace(0, 1, points))].mean())


@dataclass(frozen=True)
class Evaluation:
    by_class: list[Matches]  # each best first
    truths: NDArray[np.int64]  # for each class

    def curves(self) -> list[Curve]:
        return [Curve.of(m.overlap[m.counted] > 0, count) for m, count in zip(self.by_class, self.truths, strict=True)]

    def average_precisions(self, points: int = 0) -> NDArray[np.float64]:
        """Darknet's mAP is the mean of these over all classes, absent ones counting 0."""
        return np.array([curve.average_precision(points) for curve in self.curves()])

    def coco_precisions(self) -> NDArray[np.float64]:
        """AP@[.5:.95] for each class. COCO's mean leaves out the absent ones."""
        return np.array(
            [
                np.mean([Curve.of(hits, count).average_precision(101) for hits in m.coco_hits[m.coco_counted].T])
                for m, count in zip(self.by_class, self.truths, strict=True)
            ]
        )

    def overlaps_over(self, threshold: float) -> list[Floats]:
        """For each class, the overlap of each detection with such a score; 0 for a false positive."""
        return [m.overlap[m.counted & (m.scores > threshold)] for m in self.by_class]


def evaluate(
    detector: Detector,
    dataset: Dataset,
    on_error: Callable[[DarknetError], None],
    min_overlap: float = 0.5,
    difficult: Dataset | None = None,
) -> Evaluation:
    """The objects in an unreadable image count as missed."""
    results = detector.stream_files(dataset.images, on_error)
    matches = [
        match(found, dataset.labels(index), min_overlap, difficult.labels(index) if difficult else None)
        for index, _, found in tqdm(results, "mAP", len(dataset), unit=" images", leave=False, disable=None)
    ]
    if not matches:
        raise DarknetError(f"{dataset.path}: none of its images can be read. Check them.")
    return summarize(matches, np.bincount(dataset.rows[:, 0].astype(np.int64), minlength=len(detector.names)))


def summarize(by_image: list[Matches], truths: NDArray[np.int64]) -> Evaluation:
    everything = Matches(*map(np.concatenate, zip(*by_image, strict=True)))
    order = np.lexsort((-everything.scores, everything.classes))
    by_class = np.split(order, everything.classes[order].searchsorted(np.arange(1, len(truths))))
    return Evaluation([Matches._make(column[rows] for column in everything) for rows in by_class], truths)


def match(found: Detections, labels: Floats, min_overlap: float = 0.5, difficult: Floats | None = None) -> Matches:
    """Darknet's rule: a detection has one choice, its best truth, and is false if a better detection has that."""
    overlaps = _overlaps(found, labels)
    best, choice = overlaps.max(1), overlaps.argmax(1)
    close = np.flatnonzero(best > min_overlap)
    winners = close[np.unique(choice[close], return_index=True)[1]]
    overlap = np.zeros_like(best)
    overlap[winners] = best[winners]
    counted = np.ones(len(found), bool)
    if difficult is not None:
        counted = (best > min_overlap) | (_overlaps(found, difficult).max(1) <= min_overlap)

    by_class = found.class_id.argsort(kind="stable")
    rank = np.empty_like(by_class)
    rank[by_class] = np.arange(len(found)) - found.class_id[by_class].searchsorted(found.class_id[by_class])
    return Matches(
        found.class_id, found.confidence, overlap, counted, _coco_hits(overlaps), rank < _COCO_MOST_PER_IMAGE
    )


def _overlaps(found: Detections, labels: Floats) -> Floats:
    """With each truth of the same class, and last with a truth that nothing overlaps, so that no row is empty."""
    all_pairs = iou(torch.from_numpy(found.relative)[:, None], torch.from_numpy(labels[:, 1:])).numpy()
    return np.pad(all_pairs * (found.class_id[:, None] == labels[:, 0]), ((0, 0), (0, 1)))


def _coco_hits(overlaps: Floats) -> Flags:
    """COCO's rule: a detection takes the best truth that is still free."""
    hits = np.zeros((len(overlaps), len(_COCO_OVERLAPS)), bool)
    free = np.ones((len(_COCO_OVERLAPS), overlaps.shape[1]), bool)
    for row in np.flatnonzero(overlaps.max(1) >= _COCO_OVERLAPS[0]):
        offers = overlaps[row] * free
        hits[row] = offers.max(1) >= _COCO_OVERLAPS
        free[hits[row], offers.argmax(1)[hits[row]]] = False
    return hits
