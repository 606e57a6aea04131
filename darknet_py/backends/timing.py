"""Times several functions fairly."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

Name = TypeVar("Name")


def interleaved(
    runs: Mapping[Name, Callable[[], object]], rounds: int = 10, seconds_per_turn: float = 0.4, device: object = "cpu"
) -> dict[Name, float]:
    """Median milliseconds for each. They take turns, so that a machine's drift touches all alike.

    A GPU works on after a call returns, so each call is timed until `device` has finished.
    """
    wait = _waiter(str(device))

    def milliseconds(run: Callable[[], object]) -> float:
        start = time.perf_counter()
        run()
        wait()
        return 1000 * (time.perf_counter() - start)

    samples: dict[Name, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            milliseconds(run)  # refills the caches, while the last one's idle threads stop spinning
            deadline = time.perf_counter() + seconds_per_turn
            samples[name].append(milliseconds(run))
            while time.perf_counter() < deadline:
                samples[name].append(milliseconds(run))
    return {name: statistics.median(times) for name, times in samples.items()}


def _waiter(device: str) -> Callable[[], None]:
    if device == "cpu":
        return lambda: None
    import torch

    # Only the stream: waiting for the whole device would break a CUDA graph that another thread is capturing.
    return lambda: torch.accelerator.current_stream(device).synchronize()
