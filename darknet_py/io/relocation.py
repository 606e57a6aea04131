"""Finding files whose paths were written on another machine, such as /content/pets/obj/1.jpg or D:\\pets\\obj\\1.jpg.

Such a path keeps its tail when a project is copied: obj/1.jpg now lies beside the list. Whole folders are matched
rather than single files, so that a missing train/1.jpg is never replaced by valid/1.jpg.
"""

import os
import posixpath
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import PurePosixPath

from .paths import folder_above, locate, plain_path, shared_tail, split_named

_MAX_DEPTH, _MAX_FOLDERS = 4, 3000  # how far the search goes, should a list lie in a home folder
_SAMPLE = 20  # this many of a folder's files must show where it went


def relocate(paths: Mapping[str, str | None], named_in: Sequence[str], base: str) -> dict[str, str]:
    """Where the missing files are now. `paths` has each path as written, and where it was found, if it was."""
    missing = defaultdict(list)
    for path, found in paths.items():
        if not found:
            missing[posixpath.dirname(plain_path(path))].append(path)
    taken = {os.path.abspath(found) for found in paths.values() if found} if missing else set()
    homes = list(dict.fromkeys(map(os.path.dirname, named_in)))
    index = cache(partial(_index, homes))  # only built if no tail is found directly
    moves = {}
    for folder, lost in missing.items():
        if taken and os.path.isdir(os.path.join(base, folder) or "."):  # the folder is here, so its files are just gone
            continue
        names = [posixpath.basename(plain_path(path)) for path in lost[:: len(lost) // _SAMPLE + 1]]
        new = _best(folder, names, [tail for home in homes for tail in _tails(folder, home)])
        if new is None:
            new = _best(folder, names, [each for name in names for each in index().get(name.casefold(), ())])
        if new is not None:
            moves[folder] = new
    relocated: dict[str, str] = {}
    for folder in sorted(moves, key=lambda folder: -shared_tail(folder, os.path.abspath(moves[folder]))):
        found_here = {path: locate(posixpath.basename(plain_path(path)), moves[folder]) for path in missing[folder]}
        free = {path: found for path, found in found_here.items() if found and os.path.abspath(found) not in taken}
        relocated |= free
        taken.update(map(os.path.abspath, free.values()))  # cat/1.jpg cannot also stand in for dog/1.jpg
    return relocated


def relocate_file(path: str, named_in: str) -> str | None:
    """The same for one file that a .data file names. Nothing is searched: a subfolder may be another project."""
    folder, name = posixpath.split(plain_path(path))
    new = _best(folder, [name], list(_tails(folder, os.path.dirname(named_in))))
    return None if new is None else locate(name, new)


def _best(old: str, names: list[str], candidates: list[str]) -> str | None:
    """Of the folders that hold the files, the only one whose path shares the longest tail with the old one."""
    by_tail = defaultdict(list)
    for folder in {os.path.realpath(each): each for each in reversed(dict.fromkeys(candidates))}.values():
        tail = shared_tail(old, os.path.abspath(folder))
        held = sum(locate(name, folder) is not None for name in names)
        # If the folders' names differ, a few equal file names could be chance.
        if held > (0 if tail else len(names) // 2) and not _are_other_splits(old, os.path.abspath(folder)):
            by_tail[tail].append(folder)
    longest = by_tail[max(by_tail, default=0)]
    return longest[0] if len(longest) == 1 else None


def _are_other_splits(*folders: str) -> bool:
    old, new = ({split_named(part) for part in plain_path(each).split("/")[-2:]} - {None} for each in folders)
    return bool(old and new and not old & new)


def _tails(folder: str, home: str) -> Iterator[str]:
    """For /a/b: home/a/b and home/b, or if neither exists, the same one folder up. Last, home itself."""
    parts = [part for part in PurePosixPath(folder).parts if part not in ("/", "//", "..")]
    tails = ["/".join(parts[start:]) for start in range(len(parts))]
    for root in (home, folder_above(home)):
        if existing := [path for tail in tails if os.path.isdir(path := os.path.join(root, tail))]:
            yield from existing
            break
    yield home


def _index(homes: list[str]) -> dict[str, list[str]]:
    """For each file name below the homes, the folders that have it. The nearest folders are read first."""
    folders_with = defaultdict(list)
    waiting = deque((home, 0) for home in homes)
    for _ in range(_MAX_FOLDERS):
        if not waiting:
            break
        folder, depth = waiting.popleft()
        _, subfolders, files = next(os.walk(folder or os.curdir), ("", [], []))
        for name in files:
            folders_with[name.casefold()].append(folder)
        if depth < _MAX_DEPTH:
            waiting += ((os.path.join(folder, name), depth + 1) for name in subfolders if not name.startswith("."))
    return folders_with
