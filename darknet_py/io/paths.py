"""Paths as users write them in .data files and lists, and the folder that the relative ones start from."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from pathlib import PureWindowsPath

from ..errors import DarknetError, quoted

_SAMPLE = 200  # this many of a list's lines show which folder it is meant for
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")  # valSet2017 is "val" and "Set"
_SPLIT_WORD = re.compile(
    r"(?:(?P<train>train|training|trainval)"
    r"|(?P<valid>val|valid|validation|validate|eval|evaluation|minival|holdout)"
    r"|(?P<test>test|testing))"
    r"(?:set|data|dataset|images?|imgs?)?"
)


def plain_path(written: str) -> str:
    """Without the quotes that Windows copies, with forward slashes, and with ~ as the home folder."""
    return os.path.expanduser(written.strip('"').replace("\\", "/"))


def is_windows_only(path: str) -> bool:
    """Whether this names a Windows drive, and we are on another system."""
    return os.name != "nt" and re.match(r"[A-Za-z]:[/\\]|\\\\", path.strip('"')) is not None


def is_relative(written: str) -> bool:
    return not PureWindowsPath(plain_path(written)).anchor


def locate(written: str, base: str = "") -> str | None:
    """The existing file that a path means, if it starts from the folder `base`."""
    as_written = os.path.join(base, written)
    if os.path.exists(as_written):
        return as_written
    # Windows and macOS overlook an extension's case, and macOS how an accent is encoded.
    stem, suffix = os.path.splitext(plain_path(written))
    stems = dict.fromkeys((stem, unicodedata.normalize("NFC", stem), unicodedata.normalize("NFD", stem)))
    suffixes = dict.fromkeys((suffix, suffix.lower(), suffix.upper()))
    return next(filter(os.path.exists, (os.path.join(base, a + b) for a, b in product(stems, suffixes))), None)


def choose_base(
    paths: Sequence[str],
    named_in: Sequence[str],
    start: str = "",
    is_same: Callable[[str, str], bool] = os.path.samefile,
) -> str | None:
    """The one folder that all the relative `paths` start from, or None if nothing tells the two candidates apart.

    One candidate is `start`, normally the working directory, as in Darknet. The other is the project to which the
    files `named_in` belong. If both hold a path and these are different files, a guess could score the wrong images.
    """
    sample = [path for path in paths[:: len(paths) // _SAMPLE + 1] if is_relative(path)]

    def found_from(base: str) -> dict[str, str]:
        return {path: found for path in sample if (found := locate(path, base))}

    depth = max((plain_path(path).removeprefix("./").count("/") for path in sample), default=0)
    homes = (folder for file in named_in for folder in _folders_above(file, depth))
    home = next(filter(found_from, homes), start)
    from_start, from_home = found_from(start), found_from(home)
    for path, found in from_home.items():
        if path in from_start and not is_same(found, from_start[path]):
            raise DarknetError(
                f"{named_in[0]}: {quoted(path)} could be {os.path.abspath(found)} or "
                f"{os.path.abspath(from_start[path])}, which are different files. "
                f"For the first, run the command in {os.path.abspath(home)}. Otherwise write the path in full."
            )
    if from_home.keys() == from_start.keys():
        return None
    return home if len(from_home) >= len(from_start) else start


def _folders_above(file: str, levels: int) -> Iterator[str]:
    """The file's folder, and `levels` more: in project/cfg/obj.data, `data/train.txt` starts from project/."""
    folder = os.path.dirname(file)
    yield folder
    for _ in range(min(levels, os.path.abspath(folder).count(os.sep))):
        yield (folder := folder_above(folder))


def folder_above(folder: str) -> str:
    """The working directory is "", so that joining a path to it changes nothing."""
    above = os.path.normpath(os.path.join(folder, os.pardir))
    return "" if above == os.curdir else above


def split_named(name: str) -> str | None:
    """One of "train", "valid" and "test", if a name says so, as val2017 and obj_Validation_data do."""
    matches = (_SPLIT_WORD.fullmatch(word.lower()) for word in _WORD.findall(name))
    splits = {match.lastgroup for match in matches if match}
    return splits.pop() if len(splits) == 1 else None  # train_test_split is neither


def shared_tail(first: str, second: str) -> int:
    """How many parts two paths have in common at their ends."""
    a, b = (plain_path(path).casefold().split("/") for path in (first, second))
    return next(
        (count for count, (x, y) in enumerate(zip(a[::-1], b[::-1], strict=False)) if x != y), min(len(a), len(b))
    )
