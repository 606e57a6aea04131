"""Makes a command start and end quickly. For one image, that takes longer than the net does."""

import atexit
import ctypes
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from ..utils.garbage import collection_paused

_M_ARENA_MAX = -8  # see mallopt(3)


def run_and_exit(main: Callable[[], int]) -> NoReturn:
    """Python would free every object and unload every library, although the system is about to take all of it back.

    Threads are still waited for, and exit handlers still run: ours is the first to be registered, so it comes last.
    """

    def leave() -> None:
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)

    atexit.register(leave)
    try:
        status = main()
    except BaseException:
        atexit.unregister(leave)
        raise
    sys.exit(status)


def prepare_to_predict() -> None:
    """Import what `detect` and its like need, without the threads and the memory that would come along."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 1)  # or glibc keeps a few freed images for each thread
    # NumPy's BLAS would start a spinning thread for each core. torch may have a BLAS too, which does need them.
    is_blas_unset = "OPENBLAS_NUM_THREADS" not in os.environ
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        with collection_paused():  # imports make many objects, and no garbage
            import_module("..inference.job", __package__)
    finally:
        if is_blas_unset:
            del os.environ["OPENBLAS_NUM_THREADS"]
