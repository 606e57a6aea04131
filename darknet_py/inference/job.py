"""A model over many image files, with each result passed on and written as JSON. This is the work of `classify`.

`detection_job.py` adds what only `detect` does: videos, drawings and labels.
"""

import json
import logging
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from ..errors import DarknetError, counted
from ..io.outputs import Outputs, Target
from ..results.classification import Classification
from ..results.detections import Detections
from ..results.files import AddResult, Progress, read_progress, writing_results
from ..results.formats import is_hidden, json_frame
from ..utils.arrays import Pixels
from .predictor import Predictor
from .sharding import Workers

T = TypeVar("T")
Result = TypeVar("Result", Detections, Classification)
_BEST_COMPARED, _SCORE_SLACK = 20, 0.01  # the slack covers FP16 against FP32
_log = logging.getLogger(__name__)


@dataclass
class Item(Generic[Result]):
    """The result for one image, or for one frame of a video."""

    number: int  # its place among the images, or in its video, from 1
    name: str
    result: Result
    time: float | None = None  # a frame's, in seconds
    pixels: Pixels | None = field(default=None, repr=False)

    @cached_property
    def json(self) -> str:
        return json_frame(self.number, self.name, self.result, self.time)


@dataclass(kw_only=True)
class Job(Generic[Result]):
    predictor: Predictor[Result]
    images: Sequence[str]
    outputs: Outputs
    out: Path | None = None  # a .json or .jsonl file
    resume: bool = False  # leave out what `out` already holds, and continue it
    workers: Workers | None = None  # other processes that share the images
    make_predictor: Callable[..., Predictor[Result]] | None = None  # how each of them gets its copy

    def run(self, on_result: Callable[[Item[Result]], None]) -> None:
        """An input that cannot be read is named and passed over, and fails the job at its end."""
        self._on_result: Callable[[Item[Result]], None] = on_result
        self._failures = 0
        self._add_to_out: AddResult | None = None
        self._earlier = read_progress(self.out) if self.resume else Progress()
        self._require_same_results()
        with ExitStack() as stack:
            if self.out:
                results_file = writing_results(Target(self.out, self.outputs), append=self.resume)
                self._add_to_out = stack.enter_context(results_file)
            self._process()
            if self._failures == self._input_count:
                self._raise_failures()  # inside the block, or an empty array would replace an earlier run's results
        self._raise_failures()

    @property
    def _input_count(self) -> int:
        return len(self.images)

    def _process(self) -> None:
        to_do = self._images_to_do()
        started, done = time.perf_counter(), 0
        for item in with_progress(self._items(to_do), len(to_do), " images"):
            self._emit(item)
            done += 1
        if len(to_do) > 1:
            _log.info(pace(done, "image", started))

    def _require_same_results(self) -> None:
        """A log does not say which model and options wrote it, so a few of its images are run again.

        One that agrees is enough, since a box at the threshold may come and go with the device.
        """
        samples = self._earlier.samples
        again = self.predictor.stream_files([each["filename"] for each in samples], lambda _: None) if samples else ()
        agreements = [_is_same(samples[index]["objects"], json.loads(result.to_json())) for index, _, result in again]
        if agreements and not any(agreements):
            raise DarknetError(
                f"{self.out}: its results are from another model or other options, so this run cannot continue it. "
                "Use the same as before, or leave out --resume to start a new log."
            )

    def _images_to_do(self) -> Sequence[int]:
        """Their indices. Those that are done are known by name, since a folder may have gained images meanwhile."""
        if not self._earlier.images:
            return range(len(self.images))
        done, to_do = Counter(self._earlier.images), []
        for index, path in enumerate(map(os.path.abspath, self.images)):
            done[path] -= 1  # a list may name an image twice
            if done[path] < 0:
                to_do.append(index)
        _log.info(f"Resuming: {self.out} has {len(self.images) - len(to_do):,} of the {len(self.images):,} images.")
        return to_do

    def _items(self, indices: Sequence[int]) -> Iterator[Item[Result]]:
        paths = [self.images[index] for index in indices]
        if self.workers and self.make_predictor:
            for place, result in self.workers.stream_files(self.predictor, self.make_predictor, paths, self._on_error):
                yield Item(indices[place] + 1, paths[place], result)
        else:
            for place, pixels, result in self.predictor.stream_files(paths, self._on_error):
                yield Item(indices[place] + 1, paths[place], result, pixels=pixels)

    def _emit(self, item: Item[Result]) -> None:
        if self._add_to_out:
            self._add_to_out(item.json)
        self._on_result(item)

    def _on_error(self, error: DarknetError) -> None:
        if self._input_count == 1:
            raise error
        self._failures += 1
        _log.error(f"error: {error}")

    def _raise_failures(self) -> None:
        if self._failures:
            problem = "images could not be read" if self._input_count == len(self.images) else "inputs failed"
            raise DarknetError(f"{self._failures:,} of {self._input_count:,} {problem}; they are named above.")


def _is_same(logged: list[Any], found: list[Any]) -> bool:
    """Whether two lists of JSON objects begin with about the same scores. Both have their best first."""
    before, now = (
        [each["confidence"] for each in objects if not is_hidden(each["name"])][:_BEST_COMPARED]
        for objects in (logged, found)
    )
    return len(before) == len(now) and np.allclose(before, now, atol=_SCORE_SLACK)


def with_progress(items: Iterable[T], total: int | None, unit: str) -> Iterator[T]:
    """Shows a bar on a terminal. Elsewhere tqdm is not even imported, which would show in a short run."""
    if total == 1 or not (sys.stderr and sys.stderr.isatty()):
        yield from items
        return
    from tqdm import tqdm

    with tqdm(items, total=total, unit=unit, leave=False) as bar:
        yield from bar


def pace(count: int, noun: str, started: float) -> str:
    seconds = time.perf_counter() - started
    return f"{counted(count, noun)} in {seconds:.1f} s ({count / seconds:.1f} a second)."
