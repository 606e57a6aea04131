"""Picks the fastest way to run a step, among those that give the plain result."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from triton.testing import do_bench_cudagraph

from .launches import PLAIN, Launch, Way

_TOLERANCE = 1e-2  # of the largest value; the plain way rounds to FP16 after each operation
_MILLISECONDS_EACH = 3


def time_on_gpu(launch: Launch) -> float:
    return float(do_bench_cudagraph(launch, rep=_MILLISECONDS_EACH, return_mode="median"))


class Tuner:
    def __init__(self, choices: dict[str, str], measure: Callable[[Launch], float] = time_on_gpu) -> None:
        self.choices = choices  # the name of a way, by what the step computes on which memory
        self.rejected: list[str] = []
        self._measure = measure

    def choose(self, signature: str, ways: Iterable[Way], out: Tensor) -> Launch:
        builders = dict(ways)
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
