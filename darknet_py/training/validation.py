"""The score that -map follows: a detector's mAP, or a classifier's top-1 accuracy."""

from collections.abc import Callable
from typing import NamedTuple

from ..cfg.graph import Graph
from ..data.classified import read_classified, validation_leaves
from ..data.datafile import DataFile
from ..errors import DarknetError, warn
from ..inference.classifier import Classifier, ranked_classes
from ..inference.detector import Detector
from ..metrics.accuracy import measure_accuracy
from ..metrics.average_precision import THRESHOLD, evaluate
from ..nn.network import Network
from ..ops.resize import CROP


class Validation(NamedTuple):
    summary: str
    epochs_between: int
    score: Callable[[Network], float]


def read_validation(data: DataFile, graph: Graph) -> Validation:
    return _top_1(data, graph) if graph.is_classifier else _mean_average_precision(data, graph)


def _mean_average_precision(data: DataFile, graph: Graph) -> Validation:
    dataset, difficult = data.validation(graph)

    def score(network: Network) -> float:
        detector = Detector.from_network(network, threshold=THRESHOLD)
        return float(evaluate(detector, dataset, _go_on, difficult=difficult).average_precisions().mean())

    return Validation(dataset.summary, 4, score)


def _top_1(data: DataFile, graph: Graph) -> Validation:
    dataset, leaves = read_classified(data, "valid", graph), validation_leaves(data)
    ranked_classes(graph, leaves)  # a slip in them should not wait for the first measurement

    def score(network: Network) -> float:
        classifier = Classifier.from_network(network, top=1, fit=CROP, leaves=leaves)
        return measure_accuracy(classifier, dataset, _go_on).within(1)

    return Validation(dataset.summary, 2, score)


def _go_on(error: DarknetError) -> None:
    warn(str(error))
