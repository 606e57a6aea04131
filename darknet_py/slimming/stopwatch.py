"""Times nets as users run them: one frame at a time, on the fastest back end."""

from functools import partial
from operator import methodcaller
from typing import NamedTuple

from ..backends.timing import interleaved
from ..inference.classifier import Classifier
from ..inference.detector import Detector
from ..nn.network import Network
from ..utils.arrays import Pixels

_ATTEMPTS, _ROUNDS, _SECONDS_PER_TURN = 4, 2, 0.06


class Timing(NamedTuple):
    """In milliseconds."""

    frame: float  # from an image to its boxes or classes
    network: float  # the layers' part of that
    layers: dict[int, float]


class Stopwatch:
    def __init__(self, original: Network, frame: Pixels, threads: int | None) -> None:
        self._frame, self._threads = frame, threads
        self._original = self._predictor(original)

    def compare(self, network: Network | None) -> tuple[Timing, Timing]:
        """The original's timing and that of `network`. They take turns, since a machine's speed drifts."""
        predictors = [self._original, self._predictor(network)] if network else [self._original]
        images = self._original.runner.run(methodcaller("preprocess", [self._frame])).images
        runs = {(each, "frame"): partial(each.predict, [self._frame]) for each in predictors}
        runs |= {(each, "network"): partial(each.runner.run, methodcaller("forward", images)) for each in predictors}
        attempts = [interleaved(runs, _ROUNDS, _SECONDS_PER_TURN, self._original.device) for _ in range(_ATTEMPTS)]
        times = {run: min(attempt[run] for attempt in attempts) for run in runs}  # other programs only ever add time
        by_layer = methodcaller("layer_milliseconds", images)
        timings = [
            Timing(times[each, "frame"], times[each, "network"], each.runner.run(by_layer)) for each in predictors
        ]
        return timings[0], timings[-1]

    def _predictor(self, network: Network) -> Detector | Classifier:
        kind = Classifier if network.graph.is_classifier else Detector
        classes = network.graph.output_layer.shape.size if network.graph.is_classifier else network.graph.classes
        predictor = kind(network, names=list(map(str, range(classes))), threads=self._threads)
        predictor.warm_up()
        return predictor
