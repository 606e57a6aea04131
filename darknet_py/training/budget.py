"""`--epochs` and `--minutes`: the cfg's whole schedule, stretched or shrunk to another number of iterations."""

import statistics
import time
import warnings
from contextlib import closing
from typing import Any, cast

import numpy as np

from ..cfg.graph import Graph
from ..cfg.layers.heads import HeadTrainOptions
from ..cfg.values import MAX_INT
from .distributed import ProcessGroup
from .schedule import learning_rate
from .trainer import Trainer
from .validation import Validation

_TRIAL_SHARE, _LONGEST_TRIAL = 0.02, 20  # of the budget, and in seconds
_SHARE_FOR_ITERATIONS = 0.96  # the rest is for checkpoints and charts
_FULL_JITTER, _FULL_RESIZE = 0.3, 1.5  # as in the official yolov4-tiny


def stretched(graph: Graph, iterations: int) -> Graph:
    """The warm-up keeps a tenth of the run, and at most half. A rate that would not fall by the end is made to."""
    options = graph.training
    factor = iterations / (options.max_batches or iterations)
    burn_in = max(round(options.burn_in * factor), min(options.burn_in, iterations // 10))
    keys: dict[str, Any] = {"max_batches": iterations, "burn_in": min(burn_in, iterations // 2)}
    match options.policy:
        case "steps":
            keys["steps"] = ",".join(str(round(step * factor)) for step in options.steps)
        case "step":
            keys["step"] = max(1, round(options.step * factor))
        case "sigmoid":
            keys |= {"step": max(1, round(options.step * factor)), "gamma": options.gamma / factor}
        case "exp":
            keys["gamma"] = options.gamma ** (1 / factor)
        case "sgdr":
            keys["sgdr_cycle"] = iterations  # one cycle, as the run could otherwise end just after a restart
    rates = _rates(graph.with_net_keys(**keys | {"burn_in": 0}))
    if options.policy != "random" and rates[-1] > rates.max() / 2:
        early = list(zip(options.steps, options.scales, strict=False)) if options.policy == "steps" else []
        drops = [(round(step * factor), scale) for step, scale in early if step * factor < 0.8 * iterations]
        steps, scales = zip(*drops, (iterations * 8 // 10, 0.1), (iterations * 9 // 10, 0.1), strict=True)
        keys |= {"policy": "steps", "steps": ",".join(map(str, steps)), "scales": ",".join(map(str, scales))}
    graph = graph.with_net_keys(**keys)
    return _augmenting_more(graph, factor) if graph.heads and factor > 1 else graph


def _augmenting_more(graph: Graph, factor: float) -> Graph:
    """Or a longer run would learn its photos by heart, and score less than the short one. What is off stays off."""
    head, keys = graph.heads[-1], {}
    options = cast(HeadTrainOptions, head.train_options)
    if 0 < options.jitter < _FULL_JITTER:
        keys["jitter"] = min(options.jitter * factor, _FULL_JITTER)
    if 1 < options.resize < _FULL_RESIZE:
        keys["resize"] = min(1 + (options.resize - 1) * factor, _FULL_RESIZE)
    return graph.with_keys(head, **keys)


def _rates(graph: Graph) -> np.ndarray:
    options, random = graph.training, np.random.default_rng(0)
    return np.array([learning_rate(options, int(each), random) for each in np.linspace(0, options.max_batches, 100)])


def iterations_within(seconds: float, trial: Trainer, processes: ProcessGroup, validation: Validation | None) -> int:
    """The trial's own time counts too."""
    began, graph = time.monotonic(), trial.network.graph
    pace = _seconds_per_iteration(trial, processes, min(_TRIAL_SHARE * seconds, _LONGEST_TRIAL))
    left = max(0, seconds - (time.monotonic() - began))
    iterations = int(min(MAX_INT // 2, _SHARE_FOR_ITERATIONS * left / pace))
    if not (validation and iterations):
        return iterations
    scorings = 2 + len(validation.regular_iterations(stretched(graph, iterations).training, len(trial.images.dataset)))
    # To score an image takes about half as long as to train on it.
    return max(iterations // 2, iterations - scorings * validation.images // (2 * graph.training.images))


def _seconds_per_iteration(trial: Trainer, processes: ProcessGroup, seconds: float) -> float:
    """From a few iterations of a trainer whose work is thrown away. The first are slower, and do not count."""
    deadline, paces = time.monotonic() + seconds, []
    with warnings.catch_warnings(action="ignore"), closing(trial.run(0)) as records:  # the real run will warn
        for record in records:
            paces.append(record.seconds / np.prod(trial.sizes.at(record.iteration)))
            if processes.any(len(paces) > 1 and time.monotonic() > deadline):
                break
    total = trial.network.graph.training.last_iteration
    pixels = statistics.mean(int(np.prod(trial.sizes.at(int(each)))) for each in np.linspace(1, total, 100))  # random=1
    return float(statistics.median(paces[len(paces) // 2 :]) * pixels)
