"""Reading users' files, and writing ours without ever leaving half of one."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO

from .errors import DarknetError

StrPath = str | os.PathLike[str]
UNDECODABLE = "\N{REPLACEMENT CHARACTER}"


@contextmanager
def reading(path: StrPath) -> Iterator[BufferedReader]:
    try:
        with open(path, "rb") as file:
            yield file
    except OSError as error:
        raise DarknetError(f"{path}: cannot be read ({error.strerror or error}). Check the path.") from error


def read_lines(path: StrPath, kind: str, max_megabytes: int) -> list[str]:
    """The stripped lines of a text file. Bytes that are not Unicode become UNDECODABLE, harmless in a comment."""
    with reading(path) as file:
        data = file.read((max_megabytes << 20) + 1)
    text = data.decode(json.detect_encoding(data), errors="replace")
    if "\0" in text:
        raise DarknetError(f"{path}: this is a binary file, not a {kind}. Check the order of the arguments.")
    if len(data) > max_megabytes << 20:
        raise DarknetError(f"{path}: a {kind} may be at most {max_megabytes} MB. Check that this is the right file.")
    return [line.strip() for line in re.split(r"\r*\n|\r", text)]


def read_entries(path: StrPath, kind: str, max_megabytes: int) -> list[str]:
    """Like read_lines, for files in which every character counts."""
    lines = read_lines(path, kind, max_megabytes)
    for number, line in enumerate(lines, 1):
        if UNDECODABLE in line:
            raise DarknetError(f"{path}:{number}: this line is in a legacy encoding. Save the file as UTF-8.")
    return lines


@contextmanager
def writing(path: StrPath, append: bool = False) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only if the block ends well. Appending leaves what is there."""
    try:
        if append or (os.path.exists(path) and not os.path.isfile(path)):  # a pipe or device must not be replaced
            with open(path, "ab") as stream:
                yield stream
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{os.urandom(6).hex()}.part")
        try:
            with open(partial, "xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DarknetError(
            f"{path}: cannot be written ({error.strerror or error}). Check the path, its permissions and free space."
        ) from error


def discard_stdout() -> None:
    """After a broken pipe. Otherwise every later write fails too, up to Python's last one as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
