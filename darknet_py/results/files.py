"""The file that `-out` names: one JSON array, or JSON Lines with one result on each line."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import DarknetError
from ..io import kinds
from ..io.growing import GrowingFile, lock
from ..io.inputs import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from ..io.outputs import Target, local_path
from ..utils.files import explaining_write_errors, reading

AddResult = Callable[[str], None]  # takes one result, as a line of JSON
_NEVER_JSON = (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES, ".cfg", ".weights", ".names", ".data", ".onnx")
_SAMPLES = 3


def is_json_lines(path: Path) -> bool:
    return path.suffix.lower() in (".jsonl", ".ndjson")


@contextmanager
def writing_results(target: Target, append: bool = False) -> Iterator[AddResult]:
    """The file is valid JSON after each result. Nothing is touched before the first, so a failed run costs nothing.

    With `append`, JSON Lines continue the file.
    """
    if target.wanted.suffix.lower() in _NEVER_JSON:  # as after `-out *.jpg`, where the shell supplies an image
        raise DarknetError(f"{target.wanted}: an image, video or model would be overwritten. Write -out result.json.")
    is_log = is_json_lines(target.wanted)
    file: GrowingFile | None = None

    def create() -> GrowingFile:
        path = local_path(target.wanted) if append else target.claim(kinds.LOG if is_log else kinds.RESULTS)
        return stack.enter_context(GrowingFile(path, append=is_log))

    def add(line: str) -> None:
        nonlocal file
        separator = ",\n" if file else "[\n"
        file = file or create()
        file.write((f"{line}\n" if is_log else separator + line).encode())
        file.commit(b"" if is_log else b"\n]\n")

    with ExitStack() as stack:
        yield add
        if file is None and not is_log:
            file = create()
            file.write(b"[\n]\n")
            file.commit()


@dataclass
class Progress:
    """What a log already holds."""

    images: list[str] = field(default_factory=list)  # absolute paths
    last_frames: dict[str, int] = field(default_factory=dict)  # by video, in the order of the log
    samples: list[Any] = field(default_factory=list)  # the first few images' whole results, of those that have objects

    @cached_property
    def finished_videos(self) -> set[str]:
        """Videos are taken one after another, so only the last can have been interrupted."""
        return set(list(self.last_frames)[:-1])


def read_progress(log: Path | None) -> Progress:
    """For --resume. A last line that kill -9 cut short is removed from the file."""
    if log is None or not is_json_lines(log):
        raise DarknetError("--resume continues a JSON Lines file. Add -out results.jsonl, also to the first run.")
    progress, log = Progress(), local_path(log)
    if not os.path.isfile(log):
        return progress
    with reading(log) as file:
        lock(file, log)
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n") and _could_start_a_result(line):
                with explaining_write_errors(log):
                    os.truncate(log, file.tell() - len(line))
                break
            if not line.strip():
                continue
            try:
                head = _without_objects(line)
                if "time" in head:
                    progress.last_frames[head["filename"]] = head["frame_id"]
                else:
                    progress.images.append(os.path.abspath(head["filename"]))
                    if len(progress.samples) < _SAMPLES and (result := json.loads(line))["objects"]:
                        progress.samples.append(result)
            except (ValueError, KeyError, TypeError):
                raise DarknetError(
                    f"{log}:{number}: this is not a result of darknet_py, so the file cannot be continued. "
                    "Give -out the log of the run that was interrupted."
                ) from None
    return progress


def _without_objects(line: bytes) -> Any:
    """Parsing the objects too would make a crowded log many times slower to read."""
    if not line.endswith(b"\n"):
        raise ValueError("the next result would be joined to this line")
    return json.loads(line[: line.index(b', "objects": [')] + b"}")


def _could_start_a_result(line: bytes) -> bool:
    start = b'{"frame_id": '
    return b"\r" not in line and start.startswith(line.rstrip(b"\0")[: len(start)])  # a power cut may leave zeros
