"""Measures a model on the `valid` list of a .data file: the work of the `map` and `accuracy` commands."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ..cfg.graph import Graph, read_graph
from ..data.classified import printed_names, read_classified, validation_leaves
from ..data.datafile import read_data_file
from ..data.faults import skipping_unreadable
from ..errors import DarknetError
from ..inference.classifier import Classifier
from ..inference.detector import Detector
from ..inference.sharding import Workers
from ..inference.tiles import TiledDetector
from ..ops.fit import CROP
from ..utils.files import StrPath
from .accuracy import ClassifierEvaluation, measure_accuracy
from .detection import MIN_SCORE, DetectorEvaluation, match_results

_USUAL_TOP = 5
logger = logging.getLogger(__name__)


def evaluate(
    data: StrPath, cfg: StrPath, weights: StrPath, **options: Any
) -> DetectorEvaluation | ClassifierEvaluation:
    """Measures a model on the images that `valid=` lists in the .data file.

        evaluate("obj.data", "obj.cfg", "obj.weights").map50       # a detector
        evaluate("pets.data", "pets.cfg", "pets.weights").accuracy  # a classifier

    `evaluate_detector` and `evaluate_classifier` describe the options.
    """
    measure = evaluate_classifier if _read_graph(cfg, weights, options).is_classifier else evaluate_detector
    return measure(data, cfg, weights, **options)


def evaluate_detector(
    data: StrPath,
    cfg: StrPath,
    weights: StrPath,
    *,
    iou_threshold: float = 0.5,
    threshold: float = 0.25,
    points: int = 0,
    only_classes: str | Sequence[int | str] | None = None,
    tile: bool | int | tuple[int, int] = False,
    gpus: Sequence[int] | None = None,
    torchrun: bool = False,
    **options: Any,
) -> DetectorEvaluation:
    """`iou_threshold`, `threshold` and `points` are as in DetectorEvaluation.

    `only_classes` are those of the labels that the net was trained on, as for `train`.
    `tile` is True, or the tiles' size, to measure a TiledDetector. `gpus` and `torchrun` share the images among
    processes, as in `inference.sharding.Workers`. The other keywords go to the detector.
    """
    for name, value in (("iou_threshold", iou_threshold), ("threshold", threshold)):
        if not 0 <= value <= 1:
            raise DarknetError(f"{name} is {value}. Give a fraction from 0 to 1, such as 0.5.")
    if points not in (0, 11, 101):
        raise DarknetError(f"points is {points}. Give 11, 101, or 0 for the area under the curve.")
    with Workers(gpus, options.pop("device", None), torchrun) as workers:
        data_file, graph = read_data_file(data, only_classes), _read_graph(cfg, weights, options)
        options = {"names": data_file.names(graph), "threshold": MIN_SCORE, **options}
        if tile:
            options["tile"] = None if tile is True else tile
        make_detector = partial(TiledDetector if tile else Detector, cfg, weights, **options)
        detector = make_detector(device=workers.device)
        if options.get("letterbox") is None:  # otherwise the caller has chosen whose rules apply
            logger.info(detector.dialect_line)
        dataset, difficult = data_file.validation(graph)
        logger.info(f"{dataset.summary}; on {detector.device} in {detector.precision}")
        with skipping_unreadable(dataset.path, len(dataset)) as on_error:
            results = workers.stream_files(detector, make_detector, dataset.images, on_error)
            by_image = match_results(results, dataset, difficult)
    title = f"{Path(weights).name} on {Path(dataset.path).name}"
    return DetectorEvaluation(by_image, detector.names, iou_threshold, threshold, points, title)


def evaluate_classifier(
    data: StrPath, cfg: StrPath, weights: StrPath, *, top: int | None = None, **options: Any
) -> ClassifierEvaluation:
    """`top` is the number of guesses for each image: by default `top=` in the .data file, or else 5.

    Images are cropped to the net's shape, as both Darknets do here. The other keywords go to the Classifier.
    """
    data_file = read_data_file(data)
    if top is None:
        top = data_file.top if "top" in data_file.section.options else _USUAL_TOP
    options = {"names": printed_names(data_file), "leaves": validation_leaves(data_file), "fit": CROP, **options}
    classifier = Classifier(cfg, weights, top=top, **options)
    logger.info(classifier.dialect_line)
    dataset = read_classified(data_file, "valid", classifier.graph)
    logger.info(f"{dataset.summary}; on {classifier.device} in {classifier.precision}")
    with skipping_unreadable(dataset.path, len(dataset)) as on_error:
        return measure_accuracy(classifier, dataset, on_error)


def _read_graph(cfg: StrPath, weights: StrPath, options: dict[str, Any]) -> Graph:
    return read_graph(cfg, weights, dialect=options.get("dialect"), size=options.get("size"))
