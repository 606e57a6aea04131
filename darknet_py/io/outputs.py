"""Names for output files that overwrite neither an input, nor a user's own image, nor each other."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from ..errors import DarknetError
from ..utils.files import StrPath, reading
from .inputs import IMAGE_SUFFIXES, LIST_SUFFIXES, VIDEO_SUFFIXES

IMAGE_MARK = b"Boxes drawn by darknet_py"  # a comment, by which a later run knows what it may replace
_MODEL_SUFFIXES = (".cfg", ".weights", ".names", ".data")


class OutputNames:
    def __init__(self, inputs: Iterable[StrPath]) -> None:
        self._inputs = set(filter(None, map(_identity, inputs)))
        self._given: set[str] = set()
        self._uses: Counter[str] = Counter()

    def for_results(self, path: Path) -> Path:
        """The path that the user chose for JSON. After `-out *.jpg` it is an image, and was never meant."""
        is_media = path.suffix.lower() in (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES)
        if is_media or _identity(path) in self._inputs or _is_users_file(path):
            raise DarknetError(
                f"{path}: an image, label, list or model would be overwritten. Choose a name like result.json."
            )
        self._given.add(_spelling(path))
        return path

    def for_image(self, wanted: Path, replace_any: bool = False) -> Path:
        """`wanted` if it is free or holds an earlier run's drawing, else the same with -2, -3, ..."""
        if _is_users_file(wanted):
            raise DarknetError(f"{wanted}: a label, list or model would be overwritten. Choose an image's name.")
        key = _spelling(wanted)
        while True:
            self._uses[key] += 1
            path = wanted if self._uses[key] == 1 else wanted.with_stem(f"{wanted.stem}-{self._uses[key]}")
            is_ours = replace_any or not os.path.exists(path) or _is_marked(path)
            if is_ours and _spelling(path) not in self._given and _identity(path) not in self._inputs:
                self._given.add(_spelling(path))
                return path


def _is_users_file(path: Path) -> bool:
    """A model's file, a label or a list. Results that an earlier run wrote to a .txt file are JSON."""
    if path.suffix.lower() in LIST_SUFFIXES and os.path.isfile(path):
        with reading(path) as file:
            return file.read(2) not in (b"[\n", b'{"')
    return path.suffix.lower() in _MODEL_SUFFIXES


def _is_marked(path: Path) -> bool:
    with reading(path) as file:
        head = file.read(1 << 14)
        file.seek(max(0, file.seek(0, os.SEEK_END) - 256))  # MP4 keeps its comment last
        return IMAGE_MARK in head + file.read()


def _identity(path: StrPath) -> tuple[int, int] | None:
    """The same for every link to a file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _spelling(path: Path) -> str:
    return os.path.abspath(path).casefold()  # many file systems ignore case
