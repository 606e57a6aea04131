"""How long a predictor takes: whole calls, and each layer."""

import re
import statistics
import time
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from ..backends.eager.backend import EagerBackend
from ..backends.openvino.backend import OpenVinoBackend
from ..backends.rewrite import rewrite
from ..backends.select import FLOATS
from ..cfg.layers.base import IMAGE
from ..weights import Weights
from .predictor import Predictor

Name = TypeVar("Name")
_PROFILE_ROUNDS = 5


def interleaved(
    runs: Mapping[Name, Callable[[], object]], rounds: int = 10, seconds_per_turn: float = 0.4
) -> dict[Name, float]:
    """Median milliseconds for each. They take turns, so that a machine's drift touches all alike."""
    samples: dict[Name, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            run()  # refills the caches, while the last one's idle threads stop spinning
            deadline = time.perf_counter() + seconds_per_turn
            samples[name].append(_milliseconds(run))
            while time.perf_counter() < deadline:
                samples[name].append(_milliseconds(run))
    return {name: statistics.median(times) for name, times in samples.items()}


def _milliseconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start)


def network_alone(predictor: Predictor[Any], images: Tensor) -> None:
    with predictor.runner.inference():
        predictor.runner(images)


@torch.inference_mode()
def by_layer(predictor: Predictor[Any], weights: Weights, images: Tensor) -> Mapping[int, float]:
    """Milliseconds by layer index. A layer that is fused into another, or skipped, has no entry."""
    if compiled := predictor.runner.compiled:
        return _by_traced_layer(compiled)
    plan = rewrite(predictor.graph)
    program = EagerBackend(plan, weights, predictor.device, FLOATS[predictor.precision])
    results = program.trace(images) | {IMAGE: images.to(program.dtype)}
    steps = {
        step.layer.index: partial(program.operations[index], *(results[source] for source in step.sources))
        for index, step in plan.steps.items()
    }
    return interleaved(steps, _PROFILE_ROUNDS, 0)


def _by_traced_layer(compiled: OpenVinoBackend) -> Mapping[int, float]:
    times: Counter[int] = Counter()
    index = 0
    for name, microseconds in compiled.request.profile():
        if named := re.search(r"layers\.(\d+)", name):  # a step that OpenVINO adds counts with the one before
            index = int(named[1])
        times[index] += microseconds
    return {index: microseconds / 1000 for index, microseconds in times.items() if microseconds}
