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
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path

from ..utils.prefetch import all_at_once
from ..weights import file_chunks
from . import cache
from .base import StagedBackend
from .builder import Builder
from .child import Child, ChildFailed
from .proof import REFUSAL, build_entry, refuse

SWITCH = "DARKNET_PY_AUTO_BUILD"  # 0 leaves building, and the cache, to `warm_up`
_MIN_CALLS = 4
_BREAK_EVEN = 40  # times `seconds_before_build`, for the time saved to equal the build's
_first_used_here: set[Path] = set()
_running: set["Upgrade"] = set()
logger = logging.getLogger(__name__)


class Upgrade:
    """When `is_finished`, `backend` is the faster one, or else `complaint` may say why there is none."""

    def __init__(self, builder: Builder) -> None:
        self.builder, self._model = builder, builder.model
        self.backend: StagedBackend | None = None
        self.complaint = ""
        self.is_finished = False
        self.job_size = self._images_to_come = 0
        self._is_automatic = os.environ.get(SWITCH) != "0"
        self._calls = self._images = 0
        self._seconds = 0.0
        self._thread: threading.Thread | None = None
        self._child: Child | None = None
        self._is_exiting = False
        self._is_known, self._was_run_before = self._note_use() if self._is_automatic else (False, False)

    def _note_use(self) -> tuple[bool, bool]:
        """Leave a mark for this model. Was there one already, and is it from an earlier process?

        The mark's name is quick to work out, so a first run does not wait for all the weights to be hashed.
        """
        if self._model.is_temporary:
            return False, False
        *_, last_array = file_chunks(self._model.graph, self._model.weights)
        with suppress(OSError, RuntimeError):
            mark = cache.folder() / f"{self._key([memoryview(last_array).cast('B')[-4096:]])}.used"
            is_known = mark.exists()
            if not is_known:
                _first_used_here.add(mark)
            if not cache.is_writable():
                return is_known, False
            mark.touch()
            return is_known, mark not in _first_used_here
        return False, False

    def _key(self, weights: Iterable[bytes | memoryview]) -> str:
        model, builder = self._model, self.builder
        settings = repr((builder.name, model.precision, model.fit, builder.fingerprint())).encode()
        return cache.key_for(model.graph, (), chain([settings], weights))

    @cached_property
    def _full_key(self) -> str:
        return self._key(file_chunks(self._model.graph, self._model.weights))

    def load_if_cached(self) -> None:
        """For a back end that starts sooner than torch does."""
        if not (self._is_known and self.builder.starts_sooner):
            return
        is_cached, _ = all_at_once(lambda: cache.has(self._full_key), self.builder.import_libraries)
        if is_cached:
            with suppress(cache.Damaged):
                self._load(cache.folder() / self._full_key)
                self.is_finished = True
                return
            self.discard_entry()

    def discard_entry(self) -> None:
        with suppress(RuntimeError):
            cache.remove(cache.folder() / self._full_key)

    def expect(self, images: int) -> None:
        self.job_size = self._images_to_come = images

    def count(self, images: int, seconds: float) -> None:
        """Note a call of the first back end, and start the build if it is due."""
        self._calls, self._seconds = self._calls + 1, self._seconds + seconds
        self._images, self._images_to_come = self._images + images, self._images_to_come - images
        if self._is_automatic and not self._thread and not self.is_finished and self._is_due():
            self._child = Child(in_background=True)
            # A daemon, so that Python gets as far as _settle_builds, which ends it in good order.
            self._thread = threading.Thread(target=self._obtain_quietly, name="darknet_py upgrade", daemon=True)
            _running.add(self)
            with suppress(RuntimeError):  # Python is exiting
                self._thread.start()

    def _is_due(self) -> bool:
        """Work of unknown length is taken to be long. Other work must be long enough to earn the build back."""
        if self._was_run_before and self.builder.starts_sooner:
            return True
        if self._calls < _MIN_CALLS:
            return False
        if self._is_known and self._calls == _MIN_CALLS and cache.has(self._full_key):
            return True
        if self._images_to_come <= 0 and not self._model.is_temporary:
            return self._seconds > self.builder.seconds_before_build
        seconds_to_come = self._images_to_come * self._seconds / max(1, self._images)
        return max(self._seconds, seconds_to_come) > _BREAK_EVEN * self.builder.seconds_before_build

    def finish(self) -> None:
        """Build now, or wait for the build that is running."""
        if self._thread and self._thread.is_alive():
            self._thread.join()
        if not self.is_finished:
            self._child = Child()
            self._obtain_quietly()

    def _obtain_quietly(self) -> None:
        try:
            self.obtain(self._child or Child())
        except Exception as error:  # whatever the libraries raise, the first back end is still right
            self.complaint = str(error) or type(error).__name__
        finally:
            _running.discard(self)
        self.is_finished = True

    def obtain(self, child: Child) -> None:
        """Load the back end, after building it if the cache does not have it."""
        if not self._model.is_temporary and cache.has(self._full_key):
            with suppress(cache.Damaged):
                return self._load(cache.folder() / self._full_key)
            self.discard_entry()
        if self._model.is_temporary or not cache.is_writable():
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                return self._build_and_load(child, Path(folder, "model"))
        self._build_and_load(child, cache.folder() / self._full_key)
        cache.trim()

    def _build_and_load(self, child: Child, entry: Path) -> None:
        try:
            child.run(build_entry, self.builder, entry)
        except ChildFailed as failure:
            if not failure.is_passing:
                refuse(entry, str(failure))
            raise
        if not self._is_exiting:
            self._load(entry)

    def _load(self, entry: Path) -> None:
        cache.mark_used(entry)
        if (entry / REFUSAL).exists():
            if reason := (entry / REFUSAL).read_text("utf-8", "replace"):
                logger.info("%s is not used, as it failed on this net before: %s", self.builder.name, reason[:200])
            return
        backend = self.builder.load(entry)
        if threading.current_thread() is self._thread:
            backend.for_job(self.job_size)  # whatever that loads is loaded here, and not in the caller's frame
        self.backend = backend

    def settle(self) -> None:
        """As Python exits. A model that is run again and again has its build finished; any other build is dropped."""
        self._is_exiting = True
        if not (self._thread and self._child and self._thread.is_alive()):
            return
        try:
            if self._was_run_before and self.builder.starts_sooner and not hasattr(sys, "last_value"):
                logger.info("Compiling this model once, so that later runs start sooner. Ctrl-C skips that.")
                with suppress(KeyboardInterrupt):
                    self._thread.join()
        finally:
            self._child.stop()
            self._thread.join()


@atexit.register
def _settle_builds() -> None:
    for upgrade in list(_running):
        upgrade.settle()
