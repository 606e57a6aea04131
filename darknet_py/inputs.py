"""From files, folders, globs and list files to the pictures they name."""

import glob
import os
from collections.abc import Iterator, Sequence

from .errors import DarknetError
from .files import read_entries

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".ppm", ".pgm")
LIST_SUFFIXES = (".txt", ".list", ".lst")
MAX_LIST_MEGABYTES = 512


def find_pictures(inputs: Sequence[str]) -> list[str]:
    # The shell's `images/*` brings the labels along.
    labels = {f"{os.path.splitext(name)[0]}.txt" for name in inputs if name.lower().endswith(PICTURE_SUFFIXES)}
    pictures = []
    for name in inputs:
        if name in labels:
            continue
        found = list(_expand(name))
        if not found:
            raise DarknetError(
                f"{name}: holds no pictures. Give a picture, a folder or glob of {', '.join(PICTURE_SUFFIXES)} files, "
                "or a .txt file with one path on each line."
            )
        pictures += found
    return pictures


def spellings(written: str) -> tuple[str, str]:
    """A path without the quotes that Windows copies: as it stands, and with forward slashes."""
    bare = written.strip('"')
    return bare, bare.replace("\\", "/")


def locate(written: str, named_in: str) -> str | None:
    """A relative path counts from the working directory, as in Darknet, or else from the file that names it."""
    places = (
        os.path.join(folder, spelling) for folder in ("", os.path.dirname(named_in)) for spelling in spellings(written)
    )
    return next(filter(os.path.exists, places), None)


def read_list(path: str) -> list[str]:
    lines = filter(None, read_entries(path, "list of pictures", MAX_LIST_MEGABYTES))
    pictures = [locate(line, path) or line for line in lines]
    if pictures and not any(map(os.path.exists, pictures)):
        raise DarknetError(
            f"{path}: none of its lines is an existing picture, such as {pictures[0][:200]!r}. "
            "Write one path on each line, absolute or relative to this file."
        )
    return pictures


def _expand(name: str) -> Iterator[str]:
    if os.path.isdir(name):
        yield from _pictures_matching(os.path.join(glob.escape(name), "*"))
    elif os.path.exists(name):
        yield from read_list(name) if name.lower().endswith(LIST_SUFFIXES) else [name]
    elif glob.escape(name) != name:
        yield from _pictures_matching(name)
    else:
        raise DarknetError(f"{name}: there is no such file or folder. Check the path.")


def _pictures_matching(pattern: str) -> list[str]:
    matches = glob.iglob(pattern, recursive=True)
    return sorted(path for path in matches if path.lower().endswith(PICTURE_SUFFIXES) and not os.path.isdir(path))
