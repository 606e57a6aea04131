"""An ordered map that works ahead on threads, in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
_MAX_THREADS = 8
_MAX_BYTES = 1 << 29
_LARGE = 1 << 24  # of such results, each thread gets no second one


def _array_bytes(result: object) -> int:
    return getattr(result, "nbytes", 0)


def map_ahead(
    function: Callable[[T], R],
    items: Iterable[T],
    ahead: int = 0,
    bytes_of: Callable[[R], int] = _array_bytes,
    is_quick: Callable[[T], bool] = lambda _: False,
) -> Iterator[R]:
    """At least `ahead` items are in hand, and otherwise fewer the more memory the latest one took.

    An item that `is_quick` is not worth a thread.
    """
    threads = min(_MAX_THREADS, os.cpu_count() or 1)
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[R]] = deque()
    room = 1
    try:
        for item in items:
            if is_quick(item):
                while pending:
                    yield pending.popleft().result()
                yield function(item)
                continue
            pending.append(pool.submit(function, item))
            while len(pending) > max(ahead, room):
                result = pending.popleft().result()
                size = max(1, bytes_of(result))
                room = max(1, min(threads * (1 if size > _LARGE else 2), _MAX_BYTES // size))
                yield result
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
