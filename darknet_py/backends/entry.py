"""Where the cache keeps what one builder made of one model. No torch."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path

from ..weights import file_chunks
from . import cache
from .builder import Builder

_first_used_here: set[Path] = set()


class Entry:
    """It is named by a hash of the layers and of every weight, so a changed file is never answered from it."""

    def __init__(self, builder: Builder) -> None:
        self._builder, self._model, self._name = builder, builder.model, ""
        self.is_known = False  # whether the model has been used before
        self.was_run_before = False  # whether that was in an earlier process

    @property
    def path(self) -> Path:
        self._name = self._name or self._hash(file_chunks(self._model.graph, self._model.weights))
        return cache.folder() / self._name

    def exists(self) -> bool:
        with suppress(OSError, RuntimeError):  # the latter, where there is no home folder
            return not self._model.is_temporary and self.path.exists()
        return False

    def can_be_written(self) -> bool:
        return not self._model.is_temporary and cache.is_writable()

    def discard(self) -> None:
        if self.exists():
            cache.remove(self.path)

    def note_use(self) -> None:
        """Leave a mark. Only the last weights go into its name, so that a first run need not hash them all."""
        if self._model.is_temporary:
            return
        *_, last_array = file_chunks(self._model.graph, self._model.weights)
        with suppress(OSError, RuntimeError):
            mark = cache.folder() / f"{self._hash([memoryview(last_array).cast('B')[-4096:]])}.used"
            self.is_known = mark.exists()
            if not self.is_known:
                _first_used_here.add(mark)
            if cache.is_writable():
                mark.touch()
                self.was_run_before = mark not in _first_used_here

    def _hash(self, weights: Iterable[bytes | memoryview]) -> str:
        model, builder = self._model, self._builder
        settings = repr((builder.name, model.precision, model.fit, builder.fingerprint())).encode()
        return cache.key_for(model.graph, (), chain([settings], weights))
