"""Handing items between threads, so that decoding, the network and encoding overlap in bounded memory."""

import atexit
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

T = TypeVar("T")


class Channel(Generic[T]):
    """A bounded queue that either end may close. When it is full, `put` waits, or else drops the oldest item."""

    def __init__(self, size: int, drop_stale: bool = False) -> None:
        self._items: deque[T] = deque(maxlen=size)
        self._drop_stale = drop_stale
        self._changed = threading.Condition()
        self._is_closed = False

    def put(self, item: T) -> bool:
        """False if the channel is closed."""
        with self._changed:
            self._changed.wait_for(
                lambda: self._is_closed or self._drop_stale or len(self._items) != self._items.maxlen
            )
            if not self._is_closed:
                self._items.append(item)
                self._changed.notify_all()
            return not self._is_closed

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def __iter__(self) -> Iterator[T]:
        """Until it is closed and empty."""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items or self._is_closed)
                if not self._items:
                    return
                item = self._items.popleft()
                self._changed.notify_all()
            yield item


@contextmanager
def beside(work: Callable[[], object], channel: Channel[T], patience: float | None = None) -> Iterator[None]:
    """Run one end of a channel on a thread, and raise its error after the block.

    However the block ends, the channel is closed and the work is waited for. With `patience`, a block that is cut
    short waits only so many seconds, and takes no interest in the work's error.
    """
    errors: list[Exception] = []
    done = threading.Event()

    def run() -> None:
        try:
            work()
        except Exception as error:
            errors.append(error)
        finally:
            done.set()
            channel.close()

    def finish() -> None:
        channel.close()
        done.wait(patience)

    atexit.register(finish)  # for a second Ctrl-C, or a generator that is still suspended when the program ends
    threading.Thread(target=run, daemon=True).start()
    try:
        yield
        patience = None
    finally:
        finish()
        atexit.unregister(finish)
        if errors and patience is None:
            raise errors[0]
