"""Measure a detector's mean average precision on the .data file's `valid` list."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import DarknetError, printable
from ..utils.files import writing
from .common import add_graph_options, add_inference_options, count, fraction, model_options, report

if TYPE_CHECKING:
    from ..metrics.average_precision import Evaluation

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
    from ..data.datafile import read_data_file
    from ..inference.detector import Detector
    from ..io.outputs import OutputNames
    from ..metrics.average_precision import THRESHOLD, evaluate
    from ..results.plots import Line, chart_png

    data = read_data_file(arguments.data)
    options = model_options(arguments)
    options.update(threshold=THRESHOLD, letterbox=letterbox)
    given_names = data.find("names") if data.names_file else None
    detector = Detector(arguments.cfg, arguments.weights, names=given_names, **options)
    data.require_classes(detector.graph)
    if letterbox is None:  # otherwise the caller has said whose rules apply
        report(detector.graph.dialect_line)
    dataset, difficult = data.validation(detector.graph)
    report(dataset.summary)
    unreadable: list[DarknetError] = []

    def on_error(error: DarknetError) -> None:
        unreadable.append(error)
        report(f"error: {error}")

    evaluation = evaluate(detector, dataset, on_error, arguments.iou_thresh, difficult)
    names = [printable(name) for name in detector.names]
    print("\n".join([*_table(evaluation, names), *_darknet_lines(evaluation, names, arguments)]), flush=True)

    precisions, curves = evaluation.average_precisions(), evaluation.curves()
    commonest = [index for index in (-evaluation.truths).argsort(kind="stable") if evaluation.truths[index]]
    lines = [Line(f"{names[index]} {precisions[index]:.1%}", *curves[index]) for index in commonest]
    plot = OutputNames(dataset.images).for_image(arguments.plot, replace_any=True)
    with writing(plot) as file:
        file.write(chart_png(f"Precision against recall, at IoU {arguments.iou_thresh:g}", "recall", 1, 1, lines))
    report(f"Saved {plot}")
    if unreadable:
        raise DarknetError(f"{len(unreadable):,} images could not be read, and their objects count as missed.")
    return 0


def _table(evaluation: "Evaluation", names: Sequence[str]) -> Iterator[str]:
    area, eleven, coco = (
        evaluation.average_precisions(),
        evaluation.average_precisions(11),
        evaluation.coco_precisions(),
    )
    width = max(len("class"), *map(len, names))
    yield f"{'class':{width}}  {'truths':>7}  {'AP':>6}  {'VOC 11-point':>12}  {'COCO AP@[.5:.95]':>16}"
    for row in zip(names, evaluation.truths, area, eleven, coco, strict=True):
        yield "{:{width}}  {:7}  {:6.4f}  {:12.4f}  {:16.4f}".format(*row, width=width)
    yield f"\n VOC 11-point mAP = {eleven.mean():f}"
    yield f" COCO AP@[.5:.95] = {coco.sum() / max(1, (evaluation.truths > 0).sum()):f}"


def _darknet_lines(evaluation: "Evaluation", names: Sequence[str], arguments: argparse.Namespace) -> Iterator[str]:
    precisions, overlaps = evaluation.average_precisions(arguments.points), evaluation.overlaps_over(arguments.thresh)
    detections, truths = sum(matches.counted.sum() for matches in evaluation.by_class), evaluation.truths.sum()
    yield f"\n detections_count = {detections}, unique_truth_count = {truths}  "
    for index, (name, precision, each) in enumerate(zip(names, precisions, overlaps, strict=True)):
        tally = f"(TP = {(each > 0).sum()}, FP = {(each == 0).sum()})"
        yield f"class_id = {index}, name = {name}, ap = {precision:.2%}   \t {tally} "
    hits, claims = sum((each > 0).sum() for each in overlaps), sum(map(len, overlaps))
    mean_overlap = sum(each.sum() for each in overlaps) / max(1, claims)
    at = f" for conf_thresh = {arguments.thresh:.2f},"
    yield (
        f"\n{at} precision = {hits / max(1, claims):.2f}, recall = {hits / max(1, truths):.2f}, "
        f"F1-score = {2 * hits / max(1, claims + truths):.2f} "
    )
    yield f"{at} TP = {hits}, FP = {claims - hits}, FN = {truths - hits}, average IoU = {100 * mean_overlap:.2f} % "
    method = f"{arguments.points} Recall-points" if arguments.points else "Area-Under-Curve for each unique Recall"
    yield f"\n IoU threshold = {100 * arguments.iou_thresh:2.0f} %, used {method} "
    mean = precisions.mean()
    yield f" mean average precision (mAP@{arguments.iou_thresh:.2f}) = {mean:f}, or {100 * mean:.2f} % "
