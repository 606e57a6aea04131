"""Darknet's "Enter Image Path: " loop."""

import io
import json
import os
import stat
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, cast

from ...errors import DarknetError, counted
from ...inference.predictor import Predictor, Result
from ...io.paths import locate
from ...utils.arrays import Pixels
from ..common import report

_LONGEST_LINE = 1 << 15


@dataclass(frozen=True)
class Answer(Generic[Result]):
    number: int  # from 1
    path: str
    pixels: Pixels
    result: Result
    seconds: float


class Prompt(Generic[Result]):
    """Answers for one image or, if none is given, for each path on stdin.

    A pipe or a person gets each answer before the next path is read. A file's paths are all there, so they are batched.
    """

    def __init__(self, predictor: Predictor[Result], image: str | None) -> None:
        if image is None and sys.stdin is None:
            raise DarknetError("There is no image, and stdin is closed. Give an image's path.")
        self._predictor, self._image = predictor, image
        self.is_list = image is None and stat.S_ISREG(os.fstat(sys.stdin.fileno()).st_mode)
        self.paths: list[str] = []  # the list, or the latest one
        self._unreadable = 0

    def __iter__(self) -> Iterator[Answer[Result]]:
        if self._image is not None:
            yield self._answer(1, self._image)
            return
        _ask()
        for answer in self._batched() if self.is_list else self._one_by_one():
            if answer:
                yield answer
            _ask()

    def finish(self) -> int:
        if self._unreadable:
            raise DarknetError(f"{counted(self._unreadable, 'image')} could not be read; see above.")
        return 0

    def _answer(self, number: int, path: str) -> Answer[Result]:
        self.paths = [path]
        pixels = self._predictor.read(path)
        started = time.perf_counter()
        (result,) = self._predictor.predict([pixels])
        return Answer(number, path, pixels, result, time.perf_counter() - started)

    def _one_by_one(self) -> Iterator[Answer[Result] | None]:
        for number, path in enumerate(_typed_paths(), 1):
            try:
                yield self._answer(number, path) if path else None
            except DarknetError as error:
                self._skip(error)
                yield None

    def _batched(self) -> Iterator[Answer[Result]]:
        self.paths = list(filter(None, _typed_paths()))
        started = time.perf_counter()
        for done, (index, pixels, result) in enumerate(self._predictor.stream_files(self.paths, self._skip), 1):
            yield Answer(index + 1, self.paths[index], pixels, result, (time.perf_counter() - started) / done)

    def _skip(self, error: DarknetError) -> None:
        self._unreadable += 1
        report(f"error: {error}")


def _ask() -> None:
    print("Enter Image Path: ", end="", flush=True)


def _typed_paths() -> Iterator[str]:
    source = cast(io.BufferedReader, sys.stdin.buffer)
    text = io.TextIOWrapper(source, json.detect_encoding(source.peek(4)[:4]), "surrogateescape")
    while line := text.readline(_LONGEST_LINE):
        if "\0" in line or len(line) == _LONGEST_LINE:
            raise DarknetError("stdin is not a list of paths. Give one image's path on each line.")
        yield line.strip() and (locate(line.strip()) or line.strip())
