"""Training's threads on a CPU that other programs use too.

Between two operations, OpenMP's threads spin rather than sleep, so that they can start the next at once. On a busy
machine a spinning thread uses up the turn of the one that it waits for, and an iteration takes up to fifty times as
long. Fewer threads would mend that, but their number decides the order of the sums: a run would no longer repeat or
resume exactly. So the number stays, and while the machine is busy, the threads sleep instead.

OpenMP reads its setting for that only once, when torch is imported. But it also stops spinning for as long as the
process has more of its threads than there are cores. So we start spare ones, which have nothing to do.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from ..utils.threads import CoreMeter, usable_cores

_POLL_SECONDS = 0.55
_ENOUGH_TO_SHARE = 1 << 17  # torch gives smaller tensors to one thread


@contextmanager
def using_threads(asked: int | None) -> Iterator[None]:
    """By default torch's own number, but no more than a container allows."""
    before = torch.get_num_threads()
    count = asked or (before if "OMP_NUM_THREADS" in os.environ else min(before, usable_cores()))
    with ExitStack() as stack:
        if count != before:
            torch.set_num_threads(count)
            stack.callback(torch.set_num_threads, before)
        if count > 1:
            finished = threading.Event()
            watcher = threading.Thread(target=_watch_load, args=(count, finished), daemon=True)
            watcher.start()
            stack.callback(watcher.join)
            stack.callback(finished.set)
        yield


def _watch_load(threads: int, finished: threading.Event) -> None:
    meter = CoreMeter()
    while not finished.is_set():
        with _spare_threads(threads):  # the machine counts as busy until it is known not to be
            while not finished.wait(_POLL_SECONDS) and meter.free_cores() < threads:
                pass
        while not finished.wait(_POLL_SECONDS) and meter.free_cores() >= threads:
            pass


@contextmanager
def _spare_threads(threads: int) -> Iterator[None]:
    """Each Python thread that runs a parallel operation gets `threads` - 1 OpenMP threads, until it ends."""
    released = threading.Event()

    def hold() -> None:
        torch.zeros(_ENOUGH_TO_SHARE, device="cpu")
        released.wait()

    holders = [threading.Thread(target=hold, daemon=True) for _ in range(-(-(os.cpu_count() or 1) // (threads - 1)))]
    for holder in holders:
        holder.start()
    try:
        yield
    finally:
        released.set()
        for holder in holders:
            holder.join()
