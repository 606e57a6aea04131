"""Treating the other polite ways to stop a program like Ctrl-C, so that its files are finished."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..utils.files import discard


@contextmanager
def stopping_like_ctrl_c() -> Iterator[None]:
    """`kill`, `timeout` and service managers send SIGTERM. A terminal that closes sends SIGHUP."""
    terminals = [stream for stream in (sys.stdout, sys.stderr) if stream and stream.isatty()]
    hang_up = getattr(signal, "SIGHUP", None)  # Windows has none

    def stop(number: int, _: object) -> None:
        if number == hang_up:
            for stream in terminals:  # writing to them would fail from now on
                discard(stream)
        for each in numbers:  # both the terminal and its shell send one, and a second must not cut the finishing short
            signal.signal(each, lambda *_: None)
        raise KeyboardInterrupt

    # One that is ignored, as under nohup, stays so. Only the main thread may set handlers.
    numbers = [each for each in (signal.SIGTERM, hang_up) if each and signal.getsignal(each) == signal.SIG_DFL]
    numbers = numbers if threading.current_thread() is threading.main_thread() else []
    for number in numbers:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
