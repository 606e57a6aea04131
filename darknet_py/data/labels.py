"""Finding and reading label files."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache

from ..errors import DarknetError, OnError, counted, fail, quoted
from ..io.inputs import IMAGE_SUFFIXES
from ..utils.files import read_text

Row = tuple[float, float, float, float, float]  # class, cx, cy, w, h
MAX_MEGABYTES = 16
MAX_CLASSES = 1_000_000  # where no cfg says how many there are
_FARTHEST = 2  # boxes may reach outside the image, but beyond this the numbers are not fractions
_IMAGE_FOLDER = re.compile(r"(?<![^/\\])(images|JPEGImages|raw)(?=[/\\])", re.IGNORECASE)


def label_candidates(image: str, beside_first: bool) -> Iterator[str]:
    """Beside the image, and with one folder of images in its path replaced by `labels`, the nearest first."""
    folder, name = os.path.split(image)
    stem, suffix = os.path.splitext(name)
    # Extensions get doubled where the file manager hides them.
    single = os.path.splitext(stem)[0] if stem.lower().endswith(IMAGE_SUFFIXES) else stem
    places = _label_folders(os.getcwd(), folder, beside_first)
    for label in dict.fromkeys(
        (f"{stem}.txt", f"{stem}.TXT", f"{single}.txt", f"{stem}{suffix}.txt", f"{stem}.txt.txt")
    ):
        yield from (place + label for place in places)


@lru_cache(maxsize=1024)
def _label_folders(working_directory: str, folder: str, beside_first: bool) -> list[str]:
    beside = os.path.join(os.path.normpath(os.path.join(working_directory, folder)), "")
    matches = reversed(list(_IMAGE_FOLDER.finditer(beside)))
    moved = [f"{beside[: match.start()]}labels{beside[match.end() :]}" for match in matches]
    return [beside, *moved] if beside_first else [*moved, beside]


def read_labels(path: str, classes: int | None, on_error: OnError = fail) -> list[Row]:
    rows = []
    for number, line in enumerate(read_text(path, "label file", MAX_MEGABYTES).split("\n"), 1):
        if fields := line.partition("#")[0].split():
            try:
                rows.append(_row(fields, classes))
            except ValueError as error:
                on_error(DarknetError(f"{path}:{number}: {quoted(line.strip())} {error}"))
    return rows


def _row(fields: list[str], classes: int | None) -> Row:
    try:
        class_id, x, y, width, height = map(float, fields)
    except ValueError:
        raise ValueError(_why_not_five_numbers(fields)) from None
    if not (class_id.is_integer() and 0 <= class_id < (classes or MAX_CLASSES)):
        allowed = f"from 0 to {classes - 1}, as classes={classes}" if classes else "from 0"
        raise ValueError(f"has class {class_id:g}. Classes count {allowed}.")
    if not (abs(x) <= _FARTHEST and abs(y) <= _FARTHEST and width <= _FARTHEST and height <= _FARTHEST):
        raise ValueError("is not in fractions of the image. Divide pixels by the image's width and height.")
    if width < 0 or height < 0:
        raise ValueError("has a negative size. Check that the corners were not swapped.")
    return class_id, x, y, width, height


def _why_not_five_numbers(fields: list[str]) -> str:
    if any("," in field or ";" in field for field in fields):
        return "has commas or semicolons. Separate the numbers with spaces, and write decimals with a point."
    if len(fields) == 5:
        return "is not five numbers. Write the class as its number, from 0."
    cause = " It looks like a polygon: export boxes instead." if len(fields) > 6 else ""
    return f"has {counted(len(fields), 'field')}. Write five: class, centre x, centre y, width, height.{cause}"
