"""Reading users' files, and writing ours without ever leaving half of one."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO

from ..errors import DarknetError

StrPath = str | os.PathLike[str]
UNDECODABLE = "\N{REPLACEMENT CHARACTER}"
_SMALL_FILE = 1 << 16


@contextmanager
def reading(path: StrPath) -> Iterator[BufferedReader]:
    try:
        with open(path, "rb") as file:
            yield file
    except OSError as error:
        raise DarknetError(f"{path}: cannot be read ({error.strerror or error}). Check the path.") from error


def read_text(path: StrPath, kind: str, max_megabytes: int, errors: str = "replace") -> str:
    """Text with plain line ends. Bytes that are not Unicode become UNDECODABLE, which is harmless in a comment."""
    limit = max_megabytes << 20
    with reading(path) as file:
        data = file.read(_SMALL_FILE)  # Python allocates what is asked for, which would dwarf reading a label file
        if len(data) == _SMALL_FILE:
            data += file.read(limit + 1 - _SMALL_FILE)
    text = data.decode(json.detect_encoding(data), errors)
    if "\0" in text:
        raise DarknetError(f"{path}: this is a binary file, not a {kind}. Check the order of the arguments.")
    if len(data) > limit:
        raise DarknetError(f"{path}: a {kind} may be at most {max_megabytes} MB. Check that this is the right file.")
    text = text.replace("\N{BYTE ORDER MARK}", "")  # files that were joined have one each
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def read_lines(path: StrPath, kind: str, max_megabytes: int) -> list[str]:
    """Stripped."""
    return [line.strip() for line in read_text(path, kind, max_megabytes).split("\n")]


def read_entries(path: StrPath, kind: str, max_megabytes: int) -> list[str]:
    """Like read_lines, for files in which every character counts."""
    return [decoded(line, path, number) for number, line in enumerate(read_lines(path, kind, max_megabytes), 1)]


def decoded(text: str, path: StrPath, line: int) -> str:
    """Text that matters, such as a name. Which legacy encoding it is in could only be guessed."""
    if UNDECODABLE in text:
        raise DarknetError(f"{path}:{line}: this line is in a legacy encoding. Save the file as UTF-8.")
    return text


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
