"""Measure a detector's mean average precision on the .data file's `valid` list."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import printable
from ..utils.files import writing
from .common import add_graph_options, add_inference_options, count, fraction, model_options, report

if TYPE_CHECKING:
    from ..metrics.detection import DetectorEvaluation

EXAMPLE = "obj.data yolov4-tiny-obj.cfg backup/yolov4-tiny-obj_best.weights"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA")
    add("cfg", metavar="CFG")
    add("weights", metavar="WEIGHTS")
    add("-iou_thresh", "--iou_thresh", type=fraction, default=0.5, metavar="IOU", help="needed for a hit (default: .5)")
    add("-points", "--points", type=count(0), default=0, choices=(0, 11, 101), help="recalls sampled; 0 takes the area")
    add("-thresh", "--thresh", type=fraction, default=0.25, metavar="SCORE", help="for TP, FP and F1 (default: .25)")
    add("--plot", type=Path, default=Path("precision_recall.png"), metavar="FILE", help="default: precision_recall.png")
    add_inference_options(parser)
    add_graph_options(parser)


def run(arguments: argparse.Namespace) -> int:
    return measure(arguments)


def measure(arguments: argparse.Namespace, letterbox: bool | None = None) -> int:
    from ..io.outputs import OutputNames
    from ..metrics.evaluation import evaluate_detector

    result = evaluate_detector(
        arguments.data,
        arguments.cfg,
        arguments.weights,
        iou_threshold=arguments.iou_thresh,
        threshold=arguments.thresh,
        points=arguments.points,
        letterbox=letterbox,
        **model_options(arguments),
    )
    names = [printable(name) for name in result.names]
    print("\n".join([*_table(result, names), *_darknet_lines(result, names)]), flush=True)
    plot = OutputNames(result.images).for_image(arguments.plot, replace_any=True)
    with writing(plot) as file:
        file.write(result.plot())
    report(f"Saved {plot}")
    return 0


def _table(result: "DetectorEvaluation", names: Sequence[str]) -> Iterator[str]:
    width = max(len("class"), *map(len, names))
    yield f"{'class':{width}}  {'truths':>7}  {'AP':>6}  {'VOC 11-point':>12}  {'COCO AP@[.5:.95]':>16}"
    for row in zip(names, result.truth_counts, result.ap, result.voc_ap, result.coco_ap, strict=True):
        yield "{:{width}}  {:7}  {:6.4f}  {:12.4f}  {:16.4f}".format(*row, width=width)
    yield f"\n VOC 11-point mAP = {result.voc_map:f}"
    yield f" COCO AP@[.5:.95] = {result.coco_map:f}"


def _darknet_lines(result: "DetectorEvaluation", names: Sequence[str]) -> Iterator[str]:
    """AlexeyAB's lines, to the space, since users' scripts parse them."""
    yield f"\n detections_count = {len(result.hits)}, unique_truth_count = {result.truth_counts.sum()}  "
    for index, (name, ap, counts) in enumerate(zip(names, result.ap, result.counts_by_class, strict=True)):
        tally = f"(TP = {counts.true_positives}, FP = {counts.false_positives})"
        yield f"class_id = {index}, name = {name}, ap = {ap:.2%}   \t {tally} "
    at, counts = f" for conf_thresh = {result.threshold:.2f},", result.counts
    yield f"\n{at} precision = {counts.precision:.2f}, recall = {counts.recall:.2f}, F1-score = {counts.f1:.2f} "
    yield "{} TP = {}, FP = {}, FN = {}, average IoU = {:.2f} % ".format(at, *counts, 100 * result.mean_iou)
    method = f"{result.points} Recall-points" if result.points else "Area-Under-Curve for each unique Recall"
    yield f"\n IoU threshold = {100 * result.iou_threshold:2.0f} %, used {method} "
    yield f" mean average precision (mAP@{result.iou_threshold:.2f}) = {result.map:f}, or {100 * result.map:.2f} % "
