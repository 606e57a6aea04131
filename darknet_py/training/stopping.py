"""Stopping between two iterations, when the weights are whole and can be saved."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Ctrl-C, `kill`, and a closed terminal. Windows has SIGBREAK instead of the last.
_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


class StopRequest:
    def __init__(self, is_asked_elsewhere: Callable[[], bool] = lambda: False) -> None:
        self.signal = 0  # the one that asked, if one did
        self._is_asked, self._is_asked_elsewhere = False, is_asked_elsewhere

    def ask(self) -> None:
        self._is_asked = True

    def is_asked(self) -> bool:
        return self._is_asked or self._is_asked_elsewhere()

    @contextmanager
    def catching_signals(self, second_interrupts: bool) -> Iterator[None]:
        """Inside, a signal only asks to stop. With `second_interrupts`, a second Ctrl-C does not wait."""

        def handle(number: int, _: object) -> None:
            if second_interrupts and self.signal == number == signal.SIGINT:
                raise KeyboardInterrupt
            self.signal = number
            self.ask()

        numbers = _SIGNALS if threading.current_thread() is threading.main_thread() else []
        # A signal that is ignored, as under nohup, stays so. A handler set in C (None) could not be put back.
        numbers = [number for number in numbers if signal.getsignal(number) not in (signal.SIG_IGN, None)]
        previous = {number: signal.signal(number, handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
