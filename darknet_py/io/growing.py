"""A file that a long job writes bit by bit, and that keeps what was finished however the job ends."""

import io
import os
import sys
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from types import TracebackType
from typing import IO, Self

from ..errors import DarknetError
from ..utils.files import copy_permissions, explaining_write_errors, is_stream
from .outputs import move_aside


class GrowingFile:
    """An unbuffered binary file, for a `with` block. Call `commit` whenever what is written so far is readable.

    It grows under the visible name NAME.unfinished.EXT, which is what kill -9 leaves behind, and takes its own name
    when the block ends. If an error or Ctrl-C ends it, the file is cut back to its last commit, and an earlier file of
    that name is kept too. With `in_place` it has its own name from the start; with `append` it continues that file.
    """

    def __init__(self, path: Path, in_place: bool = False, append: bool = False) -> None:
        self.path = path
        self._is_stream = is_stream(path)
        self._final = path if self._is_stream else Path(os.path.realpath(path))
        self._failure: OSError | None = None
        with explaining_write_errors(path):
            self._final.parent.mkdir(parents=True, exist_ok=True)
            self._growing = self._final if in_place or append or self._is_stream else _unfinished_name(self._final)
            self._file = io.FileIO(self._growing, "a" if append or self._is_stream else "w")
        if append and not self._is_stream:
            lock(self._file, path)
        if self._growing != self._final:
            copy_permissions(self._final, self._growing)
        self._committed = 0 if self._is_stream else self._file.tell()
        self._ending = b""

    def write(self, data: bytes) -> int:
        """An error waits for `commit`, since FFmpeg's callbacks cannot raise. Nothing is written after one."""
        rest = memoryview(data)
        try:
            while rest and not self._failure:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            self._failure = error
        return len(data)

    def seekable(self) -> bool:
        return not self._is_stream

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell()

    def commit(self, ending: bytes = b"") -> None:
        """`ending`, such as the bracket that closes a JSON array, follows for now. The next write goes over it."""
        if not self._is_stream:
            position = self.tell()
            self.write(ending)
            self.seek(position)
        if self._failure:
            self._raise(self._failure)
        self._committed, self._ending = 0 if self._is_stream else position, ending

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        is_cut_short = bool(error or self._failure)
        with explaining_write_errors(self.path):
            with self._file:
                if self._is_stream:
                    self.write(self._ending)
                    return
                if is_cut_short:
                    self.seek(self._committed)
                    self._file.write(self._ending)  # it had room there before
                    self._file.truncate(self._committed + len(self._ending))
                os.fsync(self._file.fileno())
            if is_cut_short and not self._committed:
                self._growing.unlink()
            elif self._growing != self._final:
                if is_cut_short and self._final.exists() and self._final.stat().st_size:
                    move_aside(self.path)  # that one may be complete, and this one is not
                self._growing.replace(self._final)

    def _raise(self, failure: OSError) -> None:
        try:
            with explaining_write_errors(self.path):
                raise failure
        except DarknetError as error:
            kept = " It holds what was finished before that." if self._committed else ""
            raise DarknetError(f"{error}{kept}") from failure


def lock(file: IO[bytes], path: Path) -> None:
    """Until the file is closed or the process dies. Two runs that continued one log would each add every result."""
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):  # some network file systems have no locks
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                file.close()
                raise DarknetError(f"{path}: another run is still writing it. Stop that run first.") from None


def _unfinished_name(path: Path) -> Path:
    """One that no killed run has left."""
    endings = chain([""], (f"-{number}" for number in count(2)))
    names = (path.with_stem(f"{path.stem}.unfinished{ending}") for ending in endings)
    return next(name for name in names if not os.path.lexists(name))
