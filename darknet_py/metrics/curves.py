"""Precision against recall, and average precision (AP), the area under that curve."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .matching import Flags, Indices

Doubles = NDArray[np.float64]


class Curve(NamedTuple):
    """A point for each true positive, as the score threshold falls."""

    recall: Doubles
    precision: Doubles  # the best at this recall or more, which smooths the curve's zigzag

    @classmethod
    def of(cls, hits: Flags, truths: int) -> "Curve":
        """`hits` tells the true positives among one class's detections, best first."""
        detections = np.flatnonzero(hits) + 1  # how many it took to get each hit
        found = np.arange(1, len(detections) + 1)
        precision = np.maximum.accumulate((found / detections)[::-1])[::-1]
        return cls(found / max(1, truths), precision)

    def precision_at(self, recalls: Doubles) -> Doubles:
        return np.append(self.precision, 0)[self.recall.searchsorted(recalls)]

    def average_precision(self, points: int = 0) -> float:
        """The area under the curve, or its mean at `points` evenly spaced recalls."""
        if points:
            return float(self.precision_at(np.linspace(0, 1, points)).mean())
        return float(np.diff(self.recall, prepend=0) @ self.precision)


def curves_by_class(class_id: Indices, hits: Flags, truth_counts: NDArray[np.int64]) -> list[Curve]:
    """The detections must be sorted by class, and within it best first."""
    by_class = np.split(hits, class_id.searchsorted(np.arange(1, len(truth_counts))))
    return [Curve.of(own, count) for own, count in zip(by_class, truth_counts, strict=True)]


def average_precisions(curves: list[Curve], points: int = 0) -> Doubles:
    return np.array([curve.average_precision(points) for curve in curves])
