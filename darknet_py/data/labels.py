"""Finding and reading label files."""

import math
import os
import re
from collections.abc import Iterator

from ..errors import DarknetError, quoted
from ..files import read_lines

Row = tuple[float, float, float, float, float]  # class, cx, cy, w, h
MAX_MEGABYTES = 16
_FARTHEST = 2  # boxes may reach outside the picture, but beyond this the numbers are not fractions
_PICTURE_FOLDER = re.compile(r"(?<![^/\\])(images|JPEGImages|raw)(?=[/\\])", re.IGNORECASE)


def label_candidates(picture: str, beside_first: bool) -> Iterator[str]:
    """Beside the picture, and with one folder of pictures in its path replaced by `labels`, the nearest first."""
    stem = os.path.splitext(os.path.abspath(picture))[0]
    folders = reversed(list(_PICTURE_FOLDER.finditer(stem)))
    moved = [f"{stem[: folder.start()]}labels{stem[folder.end() :]}" for folder in folders]
    for suffix in (".txt", ".TXT"):
        yield from (place + suffix for place in ([stem, *moved] if beside_first else [*moved, stem]))


def read_labels(path: str, classes: int | None) -> list[Row]:
    rows = []
    for number, line in enumerate(read_lines(path, "label file", MAX_MEGABYTES), 1):
        if fields := line.partition("#")[0].split():
            try:
                rows.append(_row(fields, classes))
            except ValueError as error:
                raise DarknetError(f"{path}:{number}: {quoted(line)} {error}") from None
    return rows


def _row(fields: list[str], classes: int | None) -> Row:
    if any("," in field for field in fields):
        raise ValueError("has commas. Separate the numbers with spaces, and write decimals with a point.")
    if len(fields) != 5:
        cause = " It looks like a polygon: export boxes instead." if len(fields) > 6 else ""
        raise ValueError(f"has {len(fields)} fields. Write five: class, centre x, centre y, width, height.{cause}")
    try:
        class_id, x, y, width, height = map(float, fields)
    except ValueError:
        raise ValueError("is not five numbers. Write the class as its number, from 0.") from None
    if not (class_id.is_integer() and 0 <= class_id < (classes or math.inf)):
        allowed = f"from 0 to {classes - 1}, as the cfg has classes={classes}" if classes else "from 0"
        raise ValueError(f"has class {class_id:g}. Classes count {allowed}.")
    if not all(abs(value) <= _FARTHEST for value in (x, y, width, height)):
        raise ValueError("is not in fractions of the picture. Divide pixels by the picture's width and height.")
    if min(width, height) < 0:
        raise ValueError("has a negative size. Check that the corners were not swapped.")
    return class_id, x, y, width, height
