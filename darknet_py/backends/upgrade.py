"""Builds a faster back end beside the work, for OpenVINO and Triton alike. No torch.

The first back end goes on serving images. Once there has been enough work, a child process builds the faster one and
compares it with torch (proof.py). The result, or the reason why there is none, is cached. A thread then loads it, and
the runner swaps it in between two calls.
"""

import atexit
import logging
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..utils.prefetch import all_at_once
from . import cache
from .base import StagedBackend
from .builder import Builder
from .child import Child, ChildFailed
from .entry import Entry
from .proof import REFUSAL, build_entry, refuse
from .threads import running_builds

SWITCH = "DARKNET_PY_AUTO_BUILD"  # 0 leaves building, and the cache, to `warm_up`
_MIN_CALLS = 4
_BREAK_EVEN = 40  # times `seconds_before_build`, for the time saved to equal the build's
logger = logging.getLogger(__name__)


class Upgrade:
    """When `is_finished`, `backend` is the faster one, or else `complaint` may say why there is none."""

    def __init__(self, builder: Builder) -> None:
        self.builder, self.entry = builder, Entry(builder)
        self.backend: StagedBackend | None = None
        self.complaint = ""
        self.is_finished = self._is_cached = self._is_exiting = False
        self._is_automatic = os.environ.get(SWITCH) != "0"
        self._calls = self._images = self._job_size = self._images_to_come = 0
        self._seconds = 0.0
        self._busy = threading.Lock()  # held from the start of a build to its end
        self._thread: threading.Thread | None = None
        self._child = Child(in_background=True)

    def look_in_cache(self) -> None:
        """Before the first image. A back end that starts sooner than torch is loaded at once."""
        if self._is_automatic:
            self.entry.note_use()
        if self.entry.is_known:
            self._is_cached = bool(all_at_once(self.entry.exists, self.builder.import_libraries)[0])
        if self._is_cached and self.builder.starts_sooner:
            self.is_finished = self._load_cached()

    def expect(self, images: int) -> None:
        self._job_size = self._images_to_come = images

    def count(self, images: int, seconds: float) -> None:
        """Note a call of the first back end, and start the build if it is due."""
        self._calls, self._seconds = self._calls + 1, self._seconds + seconds
        self._images, self._images_to_come = self._images + images, self._images_to_come - images
        if self._is_automatic and not self.is_finished and self._is_due() and self._busy.acquire(blocking=False):
            # A daemon, so that Python gets as far as _settle_builds, which ends it in good order.
            self._thread = threading.Thread(target=self._run, args=[self._child], name="upgrade", daemon=True)
            running_builds.add(self)
            try:
                self._thread.start()
            except RuntimeError:  # Python is exiting
                self.is_finished = True
                self._busy.release()

    def finish(self) -> None:
        """Build now, or wait for the build that is running."""
        self._busy.acquire()
        self._run(Child())

    def obtain(self, child: Child) -> None:
        """Load the back end, after building it if the cache does not have it."""
        if self._load_cached():
            return
        if self.entry.can_be_written():
            self._build_and_load(child, self.entry.path)
            cache.trim()
            return
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            self._build_and_load(child, Path(folder, "model"))

    def settle(self) -> None:
        """As Python exits. A build that lets later runs start sooner is finished, and any other is dropped."""
        self._is_exiting = True
        if not (self._thread and self._thread.is_alive()):
            return
        try:
            if self._helps_later_runs and not hasattr(sys, "last_value"):  # which an uncaught exception sets
                logger.info("Compiling this model once, so that later runs start sooner. Ctrl-C skips that.")
                with suppress(KeyboardInterrupt), self._busy:
                    pass
        finally:
            self._child.stop()
            self._thread.join()

    @property
    def _helps_later_runs(self) -> bool:
        return self.builder.starts_sooner and self.entry.was_run_before

    def _is_due(self) -> bool:
        """Work of unknown length is taken to be long. Other work must be long enough to earn the build back."""
        if self._helps_later_runs:
            return True
        if self._calls < _MIN_CALLS or self._is_cached:
            return self._calls >= _MIN_CALLS
        if self._images_to_come <= 0 and not self.builder.model.is_temporary:
            return self._seconds > self.builder.seconds_before_build
        seconds_to_come = self._images_to_come * self._seconds / self._images
        return max(self._seconds, seconds_to_come) > _BREAK_EVEN * self.builder.seconds_before_build

    def _run(self, child: Child) -> None:
        """The caller has acquired `_busy`."""
        try:
            if not self.is_finished:
                self.obtain(child)
            self.is_finished = True
        except Exception as error:  # whatever the libraries raise, the first back end is still right
            self.complaint, self.is_finished = str(error) or type(error).__name__, True
        finally:
            running_builds.discard(self)
            self._busy.release()

    def _load_cached(self) -> bool:
        try:
            if is_there := self.entry.exists():
                self._load(self.entry.path)
        except (cache.Damaged, OSError):
            self.entry.discard()
            return False
        return is_there

    def _build_and_load(self, child: Child, folder: Path) -> None:
        try:
            child.run(build_entry, self.builder, folder)
        except ChildFailed as failure:
            if not failure.is_passing:
                refuse(folder, str(failure))
            raise
        if not self._is_exiting:
            self._load(folder)

    def _load(self, folder: Path) -> None:
        cache.mark_used(folder)
        if (folder / REFUSAL).exists():
            if reason := (folder / REFUSAL).read_text("utf-8", "replace"):
                logger.info("%s is not used, as it failed on this net before: %s", self.builder.name, reason[:200])
        elif threading.current_thread() is not self._thread:
            self.backend = self.builder.load(folder)
        else:
            with _yielding_often():
                backend = self.builder.load(folder)
                backend.for_job(self._job_size)  # whatever that loads is loaded here, and not in the caller's frame
            self.backend = backend


@contextmanager
def _yielding_often() -> Iterator[None]:
    """While this thread runs Python, each of a frame's many torch calls would wait 5 ms to get the lock back."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(min(usual, 1e-4))
    try:
        yield
    finally:
        sys.setswitchinterval(max(usual, sys.getswitchinterval()))  # another upgrade may have overlapped this one


@atexit.register
def _settle_builds() -> None:
    for upgrade in list(running_builds):
        upgrade.settle()
