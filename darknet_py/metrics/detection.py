"""A detector's figures: mean average precision (mAP), and precision and recall at one score threshold."""

import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from ..data.dataset import Dataset
from ..errors import DarknetError, OnError
from ..inference.detector import Detector
from ..io.kinds import CHART, REPORT, Kind
from ..io.outputs import encode_image, save
from ..results.detections import Detections
from ..results.plots import precision_recall_chart
from ..utils.files import StrPath
from .curves import Curve, Doubles, average_precisions, curves_by_class
from .figures import figures
from .matching import Flags, ImageMatches, combine, match
from .mistakes import Mistakes

MIN_SCORE = 0.005  # as in Darknet, mAP is measured on the detections over this
_FIGURES = Kind.starting_with(
    "a file of figures from an earlier run", rb'\{\s*"map50": \S+\s*"map": \S+\s*"iou_threshold"'
)


class Counts(NamedTuple):
    """Of the detections over a score threshold."""

    true_positives: int
    false_positives: int
    false_negatives: int

    @property
    def precision(self) -> float:
        return self.true_positives / max(1, self.true_positives + self.false_positives)

    @property
    def recall(self) -> float:
        return self.true_positives / max(1, self.true_positives + self.false_negatives)

    @property
    def f1(self) -> float:
        return 2 * self.true_positives / max(1, self.true_positives + sum(self))


class DetectorEvaluation:
    """How well detections agree with labels. Every mean but COCO's is over all classes: one without truths counts 0.

    A detection is right if its IoU with a truth is over `iou_threshold`. `points` is the number of recalls at which
    `ap` and `map` sample precision, or 0 for the whole area. `counts` are of the detections over `threshold`.
    """

    def __init__(
        self,
        by_image: Sequence[ImageMatches],
        names: Sequence[str],
        iou_threshold: float = 0.5,
        threshold: float = 0.25,
        points: int = 0,
        title: str = "Detections",
    ) -> None:
        self.title = title  # of the report
        self.names, self.iou_threshold, self.threshold, self.points = names, iou_threshold, threshold, points
        self.images = [each.path for each in by_image]
        self.image_sizes = np.array([each.size for each in by_image])
        self._all_matches, self.truths = combine(by_image)
        self.truth_counts = np.bincount(self.truths.class_id, minlength=len(names))
        counted = self._all_matches.counted(iou_threshold)
        self.matches = self._all_matches if counted.all() else self._all_matches.select(counted)
        self.hits = self.matches.hits(iou_threshold)
        self.confident = self.matches.score > threshold

    def __repr__(self) -> str:
        return f"DetectorEvaluation(images={len(self.images)}, map50={self.map50:.4f}, f1={self.counts.f1:.4f})"

    @cached_property
    def curves(self) -> list[Curve]:
        return curves_by_class(self.matches.class_id, self.hits, self.truth_counts)

    @cached_property
    def ap(self) -> Doubles:
        """For each class."""
        return average_precisions(self.curves, self.points)

    @property
    def map(self) -> float:
        """At the `iou_threshold` and `points` that were asked for."""
        return float(self.ap.mean())

    @cached_property
    def map50(self) -> float:
        """Darknet's usual figure, at IoU 0.5 and by area, whatever was asked for."""
        matches = self._all_matches
        counted = matches.counted(0.5)
        curves = curves_by_class(matches.class_id[counted], matches.hits(0.5)[counted], self.truth_counts)
        return float(average_precisions(curves).mean())

    @cached_property
    def voc_ap(self) -> Doubles:
        """For each class, by Pascal VOC 2007's 11 points."""
        return average_precisions(self.curves, 11)

    @property
    def voc_map(self) -> float:
        return float(self.voc_ap.mean())

    @cached_property
    def coco_ap(self) -> Doubles:
        """For each class, the mean over the IoU thresholds 0.5, 0.55, ... 0.95."""
        matches = self._all_matches
        class_id, hits = matches.class_id[matches.coco_counted], matches.coco_hits[matches.coco_counted]
        by_threshold = [average_precisions(curves_by_class(class_id, each, self.truth_counts), 101) for each in hits.T]
        return np.array(by_threshold).mean(0)  # type: ignore[no-any-return]

    @property
    def coco_map(self) -> float:
        """As in pycocotools, the classes without truths are left out."""
        return float(self.coco_ap.sum() / max(1, np.count_nonzero(self.truth_counts)))

    @cached_property
    def counts_by_class(self) -> list[Counts]:
        right, wrong = (
            np.bincount(self.matches.class_id[self.confident & which], minlength=len(self.names))
            for which in (self.hits, ~self.hits)
        )
        return [Counts(*row) for row in np.column_stack([right, wrong, self.truth_counts - right]).tolist()]

    @property
    def counts(self) -> Counts:
        return Counts(*map(sum, zip(*self.counts_by_class, strict=True)))

    @property
    def mean_iou(self) -> float:
        """Of the detections over `threshold`. As in Darknet, a false positive counts 0."""
        return float(self.matches.iou[self.confident & self.hits].sum(dtype=float) / max(1, self.confident.sum()))

    @property
    def mean_curve(self) -> Curve:
        """The mean precision at each recall. The area under it is the mAP."""
        recall = np.linspace(0, 1, 501)[1:]
        return Curve(recall, np.mean([curve.precision_at(recall) for curve in self.curves], 0))

    def found_by(self, detections: Flags) -> Flags:
        """For each truth, whether one of these detections is a hit on it."""
        found = np.zeros(len(self.truths.image), bool)
        found[self.matches.truth[self.hits & detections]] = True
        return found

    @cached_property
    def counts_by_threshold(self) -> dict[float, Counts]:
        """At the thresholds 0.01, 0.02, ... 0.99."""
        thresholds = np.arange(1, 100) / 100
        right, wrong = (
            len(scores) - scores.searchsorted(thresholds.astype(scores.dtype), "right")
            for scores in (np.sort(self.matches.score[self.hits]), np.sort(self.matches.score[~self.hits]))
        )
        rows = np.column_stack([right, wrong, len(self.truths.image) - right]).tolist()
        return {threshold: Counts(*row) for threshold, row in zip(thresholds.tolist(), rows, strict=True)}

    @property
    def best_threshold(self) -> float:
        """The one with the highest F1; of several, the middle one."""
        best_f1 = max(counts.f1 for counts in self.counts_by_threshold.values())
        return median_low(each for each, counts in self.counts_by_threshold.items() if counts.f1 == best_f1)

    @cached_property
    def mistakes(self) -> Mistakes:
        return Mistakes(self)

    def to_dict(self) -> dict[str, Any]:
        """Every figure, as `map --json` writes it."""
        return figures(self)

    def save_json(self, path: StrPath) -> Path:
        """Like the other save methods, it keeps an unrelated file of that name, and returns the path that it used."""
        return save(path, _FIGURES, json.dumps(self.to_dict(), indent=1).encode() + b"\n")

    def save_report(self, path: StrPath) -> Path:
        from .report import report_html

        return save(path, REPORT, report_html(self).encode())

    def save_plot(self, path: StrPath, keep_name: bool = False) -> Path:
        """The precision-recall curves, as a PNG or JPEG. `keep_name` is as in `io.outputs`."""
        commonest = [index for index in (-self.truth_counts).argsort(kind="stable") if self.truth_counts[index]]
        curves = [(f"{self.map:.1%}  mean of all classes", self.mean_curve)]
        curves += [(f"{self.ap[index]:.1%}  {self.names[index]}", self.curves[index]) for index in commonest]
        chart = precision_recall_chart(f"Precision against recall, at IoU {self.iou_threshold:g}", curves)
        return save(path, CHART, encode_image(chart, path, CHART), keep_name=keep_name)


def match_dataset(
    detector: Detector, dataset: Dataset, on_error: OnError, difficult: Dataset | None = None
) -> list[ImageMatches]:
    """Runs the detector on each image. An unreadable one goes to `on_error`, and is left out."""
    results = detector.stream_files(dataset.images, on_error)
    return match_results(((index, found) for index, _, found in results), dataset, difficult)


def match_results(
    results: Iterable[tuple[int, Detections]], dataset: Dataset, difficult: Dataset | None
) -> list[ImageMatches]:
    """From the detections in the images that have these indices."""
    by_image = [
        match(found, dataset.labels(index), difficult.labels(index) if difficult else None, dataset.images[index])
        for index, found in tqdm(results, "mAP", len(dataset), unit=" images", leave=False, disable=None)
    ]
    if not by_image:
        raise DarknetError(f"{dataset.path}: none of its images can be read. Check them.")
    return by_image
