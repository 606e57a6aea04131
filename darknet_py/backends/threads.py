"""How many threads a model gets on a CPU. No torch."""

import os
import sys

from ..utils.threads import CoreMeter, usable_cores


def default_threads() -> int:
    """`torch.set_num_threads` and OMP_NUM_THREADS hold for every back end."""
    if get_num_threads := getattr(sys.modules.get("torch"), "get_num_threads", None):
        return min(int(get_num_threads()), usable_cores())
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdecimal() and int(asked) else usable_cores()


class ThreadBudget:
    """The number that was asked for, or else as many as other programs leave cores free."""

    def __init__(self, asked: int | None) -> None:
        self.most = asked or default_threads()
        self._is_fixed = bool(asked) or self.most == 1
        self._meter: CoreMeter | None = None

    def now(self) -> int:
        if self._is_fixed:
            return self.most
        self._meter = self._meter or CoreMeter()
        return min(self.most, self._meter.free_cores())
