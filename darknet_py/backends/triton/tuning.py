"""Picks the fastest way to run a step, among those that give the plain result."""

from collections.abc import Callable, Iterable
from itertools import pairwise

import torch
from torch import Tensor

from ..cuda_graph.capture import capture
from .launches import PLAIN, KernelCandidate, Launch

_TOLERANCE = 1e-2  # of the largest value; the plain way rounds to FP16 after each operation
_LAUNCHES, _REPLAYS = 10, 5


def time_on_gpu(launch: Launch) -> float:
    """Triton's own timer captures in a mode that fails if another thread uses the device."""

    def launches() -> None:
        for _ in range(_LAUNCHES):
            launch()

    graph, _ = capture(launches)
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(_REPLAYS + 1)]
    for mark in marks:
        graph.replay()
        mark.record()
    marks[-1].synchronize()
    return float(min(start.elapsed_time(end) for start, end in pairwise(marks)) / _LAUNCHES)


class Tuner:
    def __init__(self, choices: dict[str, str], measure: Callable[[Launch], float] = time_on_gpu) -> None:
        self.choices = choices  # the name of a way, by what the step computes on which memory
        self.rejected: list[str] = []
        self._measure = measure

    def choose(self, signature: str, candidates: Iterable[KernelCandidate], out: Tensor) -> Launch:
        builders = dict(candidates)
        if self.choices.get(signature) in builders:
            return builders[self.choices[signature]]()
        launches = {PLAIN: builders.pop(PLAIN)()}
        launches[PLAIN]()
        expected = out.clone()
        for name, build in builders.items():
            try:
                launch = build()
                out.fill_(torch.nan)
                launch()
            except Exception as error:  # each library has its own errors for what a card or a shape rules out
                self.rejected.append(f"{signature}: {name}: {error}")
                continue
            if (out - expected).abs().max() <= _TOLERANCE * expected.abs().max():
                launches[name] = launch
            else:
                self.rejected.append(f"{signature}: {name}: another result")
        best = min(launches, key=lambda name: self._measure(launches[name])) if len(launches) > 1 else PLAIN
        self.choices[signature] = best
        return launches[best]
