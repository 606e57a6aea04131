"""Detections in the text and JSON forms that scripts written for Darknet read."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, lru_cache
from itertools import chain, repeat
from pathlib import Path
from typing import BinaryIO

from ..errors import printable
from ..utils.files import writing
from .detections import Detections

JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_printable = lru_cache(maxsize=1 << 14)(printable)


def shown(found: Detections) -> Detections:
    """Darknet leaves out the classes whose names begin with dont_show."""
    rows = [row for row, name in enumerate(found.class_name) if not name.startswith("dont_show")]
    return found if len(rows) == len(found) else found[rows]


def text_lines(found: Detections, with_boxes: bool) -> Iterator[str]:
    """From left to right."""
    found = found[found.xyxy[:, 0].argsort(kind="stable")]
    for name, score, box in zip(found.class_name, found.confidence.tolist(), found.xyxy.tolist(), strict=True):
        line = f"{_printable(name)}: {score:.0%}"
        if with_boxes:
            left, top, right, bottom = box
            width, height = right - left, bottom - top
            line += f"\t(left_x: {left:4.0f}   top_y: {top:4.0f}   width: {width:4.0f}   height: {height:4.0f})"
        yield line


def json_frame(frame_id: int, filename: str, found: Detections, time: float | None = None) -> str:
    """One element of AlexeyAB's result.json, on one line. A video's frame also has its time, in seconds."""
    when = "" if time is None else f', "time": {time:f}'
    return f'{{"frame_id": {frame_id}, "filename": {json.dumps(filename)}{when}, "objects": {found.to_json()}}}'


def json_results(path: Path) -> AbstractContextManager[Callable[[str], None]]:
    """Takes `json_frame` lines. An array gets its name when the block ends well; JSON Lines are there as they come."""
    return _json_lines(path) if path.suffix.lower() in JSON_LINES_SUFFIXES else _json_array(path)


@contextmanager
def _json_array(path: Path) -> Iterator[Callable[[str], None]]:
    def add(line: str) -> None:
        file.write(f"{next(separators)}{line}".encode())

    separators = chain(["\n"], repeat(",\n"))
    with writing(path) as file:
        file.write(b"[")
        yield add
        file.write(b"\n]\n")


@contextmanager
def _json_lines(path: Path) -> Iterator[Callable[[str], None]]:
    @cache
    def opened() -> BinaryIO:
        """At the first result, so that an earlier run's stay until there is a new one."""
        if path.is_file() or not path.exists():
            with writing(path):  # empties it
                pass
        return stack.enter_context(writing(path, append=True))

    def add(line: str) -> None:
        opened().write(f"{line}\n".encode())
        opened().flush()

    with ExitStack() as stack:
        yield add
