"""YOLO9000's class tree, and the map from a data set's classes into it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path

from ..errors import DarknetError, quoted
from ..utils.files import read_lines
from .syntax import Section
from .values import integer, natural

MAX_MEGABYTES = 16
MAX_DEPTH = 100
ROOT = -1  # the parent of the top classes


@dataclass(frozen=True)
class Tree:
    """Each class comes after its parent."""

    path: str
    names: tuple[str, ...]
    parents: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.parents)

    @cached_property
    def groups(self) -> tuple[int, ...]:
        """For each class, which softmax it takes part in: one for each run of lines with the same parent."""
        return tuple(accumulate((a != b for a, b in pairwise(self.parents)), initial=0))

    @cached_property
    def leaves(self) -> tuple[bool, ...]:
        inner = set(self.parents)
        return tuple(index not in inner for index in range(len(self)))

    def lineage(self, index: int) -> Iterator[int]:
        """A class, its parent, and so on up."""
        while index != ROOT:
            yield index
            index = self.parents[index]


def read_tree(section: Section, classes: int) -> Tree:
    """The one that the section's tree= names."""
    path = _named_file(section, "tree")
    names: list[str] = []
    parents: list[int] = []
    depths = {ROOT: 0}
    for place, line in _entries(path, "class tree"):
        name, *rest = line.split()
        try:
            parent = integer(rest[0]) if rest else ROOT
            depths[len(parents)] = depths[parent] + 1
        except (ValueError, KeyError):
            raise DarknetError(
                f"{place}: {quoted(line)} is not a name and its parent's number. "
                "Count the lines from 0, put parents first, and write -1 for a top class."
            ) from None
        if depths[len(parents)] > MAX_DEPTH:
            raise DarknetError(f"{place}: a tree may be at most {MAX_DEPTH} classes deep. Flatten it.")
        names.append(name)
        parents.append(parent)
    if len(parents) != classes:
        raise DarknetError(
            f"{section.place('tree')}: {path} has {len(parents):,} classes but the layer has {classes:,}. "
            "Use the tree that the net was made for."
        )
    return Tree(path, tuple(names), tuple(parents))


def read_class_map(section: Section, classes: int) -> tuple[int, ...]:
    """For each class number in the labels, the net's class."""
    mapped = []
    for place, line in _entries(_named_file(section, "map"), "class map"):
        try:
            mapped.append(range(classes)[natural(line)])
        except (ValueError, IndexError):
            raise DarknetError(f"{place}: {quoted(line)} is not a class. Write one from 0 to {classes - 1}.") from None
    if not mapped:
        raise DarknetError(f"{section.place('map')}: the class map is empty. Write one class number on each line.")
    return tuple(mapped)


def _entries(path: str, kind: str) -> Iterator[tuple[str, str]]:
    return ((f"{path}:{number}", line) for number, line in enumerate(read_lines(path, kind, MAX_MEGABYTES), 1) if line)


def _named_file(section: Section, key: str) -> str:
    """Darknet looks from the working directory, which is usually the folder above the cfg's."""
    written, folder = section.options[key].value.strip('"').replace("\\", "/"), Path(section.path).absolute().parent
    for path in (written, folder / written, folder.parent / written, folder / Path(written).name):
        if os.path.isfile(path):
            return str(path)
    raise DarknetError(f"{section.place(key)}: {quoted(written)} does not exist. Put the file beside the cfg.")
