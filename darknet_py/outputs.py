"""Names for output files that overwrite neither an input, nor a user's own picture, nor each other."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from .errors import DarknetError
from .files import StrPath, reading
from .inputs import PICTURE_SUFFIXES

PICTURE_MARK = b"Boxes drawn by darknet_py"  # a JPEG comment, by which a later run knows what it may replace


class OutputNames:
    def __init__(self, inputs: Iterable[StrPath]) -> None:
        self._inputs = set(filter(None, map(_identity, inputs)))
        self._given: set[str] = set()
        self._uses: Counter[str] = Counter()

    def for_results(self, path: Path) -> Path:
        """The path that the user chose for JSON. After `-out *.jpg` it is a picture, and was never meant."""
        if _identity(path) in self._inputs or path.suffix.lower() in (*PICTURE_SUFFIXES, ".cfg", ".weights", ".names"):
            raise DarknetError(
                f"{path}: a picture, list or model would be overwritten. Choose a name like result.json."
            )
        self._given.add(_spelling(path))
        return path

    def for_picture(self, wanted: Path, replace_any: bool = False) -> Path:
        """`wanted` if it is free or holds an earlier run's drawing, else the same with -2, -3, ..."""
        key = _spelling(wanted)
        while True:
            self._uses[key] += 1
            path = wanted if self._uses[key] == 1 else wanted.with_stem(f"{wanted.stem}-{self._uses[key]}")
            is_ours = replace_any or not os.path.exists(path) or _is_marked(path)
            if is_ours and _spelling(path) not in self._given and _identity(path) not in self._inputs:
                self._given.add(_spelling(path))
                return path


def _is_marked(path: Path) -> bool:
    with reading(path) as file:
        return PICTURE_MARK in file.read(256)


def _identity(path: StrPath) -> tuple[int, int] | None:
    """The same for every link to a file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _spelling(path: Path) -> str:
    return os.path.abspath(path).casefold()  # many file systems ignore case
