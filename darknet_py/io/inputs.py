"""From files, folders, globs and list files to the images they name."""

import glob
import os
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import product

from ..errors import DarknetError
from ..utils.files import decoded, read_lines

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff"),
    *(".webp", ".avif", ".gif", ".ppm", ".pgm"),
)
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".ogv", ".3gp", ".mxf", ".dav"),
    *(".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".mjpg", ".mjpeg", ".y4m", ".h264", ".264", ".h265", ".hevc"),
)
LIST_SUFFIXES = (".txt", ".list", ".lst")
MAX_LIST_MEGABYTES = 512


def find_images(inputs: Sequence[str]) -> list[str]:
    # The shell's `images/*` brings the labels along.
    labels = {f"{os.path.splitext(name)[0]}.txt" for name in inputs if name.lower().endswith(IMAGE_SUFFIXES)}
    images = []
    for name in inputs:
        if name in labels:
            continue
        found = list(_expand(name))
        if not found:
            raise DarknetError(
                f"{name}: holds no images. Give an image, a folder or glob of {', '.join(IMAGE_SUFFIXES)} files, "
                "or a .txt file with one path on each line."
            )
        images += found
    return images


def spellings(written: str) -> tuple[str, str]:
    """A path without the quotes that Windows copies: as it stands, and with forward slashes."""
    bare = written.strip('"')
    return bare, bare.replace("\\", "/")


def locate(written: str, named_in: str) -> str | None:
    """A relative path counts from the working directory, as in Darknet, or else from the file that names it."""
    return next(filter(os.path.exists, _places(written, os.path.dirname(named_in))), None)


def list_entries(path: str) -> Iterator[tuple[int, str, str | None]]:
    """Each line's number, its path as written, and where that was found."""
    for number, line in enumerate(read_lines(path, "list of images", MAX_LIST_MEGABYTES), 1):
        found = locate(line, path) if line else None
        if found or (line and not line.startswith("#")):
            yield number, decoded(line, path, number), found


def read_list(path: str) -> list[str]:
    """Missing images stay in it, to be named in their turn."""
    entries = list(list_entries(path))
    if entries and not any(found for _, _, found in entries):
        raise nothing_found(path, entries[0][1])
    return [found or written for _, written, found in entries]


def nothing_found(path: str, first_line: str) -> DarknetError:
    return DarknetError(
        f"{path}: none of its lines is an existing image, such as {first_line[:200]!r}. "
        "Write one path on each line, absolute or relative to this file."
    )


def _places(written: str, home: str) -> Iterator[str]:
    """The likeliest first. Windows and macOS overlook an extension's case, and macOS how an accent is encoded."""
    bare, forward = spellings(written)
    for folder in ("", home):
        for spelling in dict.fromkeys((bare, forward)):
            yield os.path.join(folder, spelling)
    stem, suffix = os.path.splitext(os.path.expanduser(forward))
    accented = (unicodedata.normalize(form, stem) for form in ("NFC", "NFD"))
    for folder, start, end in product(("", home), dict.fromkeys(accented), (suffix, suffix.lower(), suffix.upper())):
        yield os.path.join(folder, start + end)


def _expand(name: str) -> Iterator[str]:
    if os.path.isdir(name):
        yield from _images_matching(os.path.join(glob.escape(name), "*"))
    elif os.path.exists(name):
        yield from read_list(name) if name.lower().endswith(LIST_SUFFIXES) else [name]
    elif glob.escape(name) != name:
        yield from _images_matching(name)
    else:
        raise DarknetError(f"{name}: there is no such file or folder. Check the path.")


def _images_matching(pattern: str) -> list[str]:
    matches = glob.iglob(pattern, recursive=True)
    return sorted(path for path in matches if path.lower().endswith(IMAGE_SUFFIXES) and not os.path.isdir(path))
