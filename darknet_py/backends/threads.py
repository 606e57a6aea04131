"""How many threads a model gets on a CPU. No torch."""

import os
import sys
from typing import Any

from ..utils.threads import CoreMeter, usable_cores

_CALLS_BEFORE_MEASURING = 4  # one image should not wait for the meter's library to be imported
running_builds: set[Any] = set()  # each needs a core, which frames must leave to it before the meter can tell


def default_threads() -> int:
    """`torch.set_num_threads` and OMP_NUM_THREADS hold for every back end."""
    if get_num_threads := getattr(sys.modules.get("torch"), "get_num_threads", None):
        return min(int(get_num_threads()), usable_cores())
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdecimal() and int(asked) else usable_cores()


class ThreadBudget:
    """The number that was asked for, or else fewer than the default while other programs keep cores busy."""

    def __init__(self, asked: int | None) -> None:
        self.most = asked or default_threads()
        self._is_fixed, self._calls = bool(asked) or self.most == 1, 0
        self._meter: CoreMeter | None = None

    def now(self) -> int:
        """Below `most` it falls in a few steps, since a back end prepares its kernels anew for each count."""
        self._calls += 1
        if self._is_fixed or self._calls <= _CALLS_BEFORE_MEASURING:
            return self.most
        self._meter = self._meter or CoreMeter()
        free = max(1, min(self._meter.free_cores(), self._meter.cores - len(running_builds)))
        step = max(1, self.most // 4)
        return self.most if free >= self.most else free // step * step or free
