"""What every annotation format comes down to: images with named boxes."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from ....errors import DarknetError
from ...faults import Fault

Point = tuple[float, float]
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError, OverflowError)  # a part is absent, or of another type


class Box(NamedTuple):
    name: str
    left: float  # in pixels
    top: float
    right: float
    bottom: float
    is_ignored: bool = False  # a crowd or a difficult object: it is not learnt, and counts neither as hit nor as miss

    @classmethod
    def around(cls, name: object, points: Iterable[Iterable[Any]], is_ignored: bool = False) -> Self:
        """The smallest box that holds the points: a polygon's, or two opposite corners in any order."""
        xs, ys = zip(*((number(x), number(y)) for x, y in points), strict=True)
        return cls(class_name(name), min(xs), min(ys), max(xs), max(ys), is_ignored)


@dataclass
class AnnotatedImage:
    name: str  # the image's path, as the annotation has it
    size: tuple[float, float] | None  # the width and height that the boxes refer to, if stated
    boxes: list[Box] = field(default_factory=list)
    split: str | None = None  # if stated
    faults: list[Fault] = field(default_factory=list)
    is_unreadable: bool = False  # its annotation file is damaged, so nothing is known of its objects


@dataclass
class AnnotationFile:
    path: str
    format: str
    is_for_one_image: bool = False
    lists_empty_images: bool = True  # otherwise an image without objects is simply not mentioned
    images: list[AnnotatedImage] = field(default_factory=list)
    names: list[str] = field(default_factory=list)  # the classes in order, if it declares them
    faults: list[Fault] = field(default_factory=list)  # those that belong to no image
    boxless: Counter[str] = field(default_factory=Counter)  # shapes that enclose nothing, such as points, by kind


@contextmanager
def noting_faults(faults: list[Fault], place: str) -> Iterator[None]:
    """Around the reading of one object, so that a flaw costs only that object."""
    try:
        yield
    except _MALFORMED:
        faults.append(Fault(place, "lacks its class, its image or a coordinate. Correct it in the annotation tool."))


@contextmanager
def refusing_malformed(path: str, requirement: str) -> Iterator[None]:
    """Around the reading of what a whole file depends on."""
    try:
        yield
    except _MALFORMED:
        raise DarknetError(f"{path}: {requirement}. Correct the file, or export it again.") from None


def number(value: Any) -> float:
    result = float(value.replace(",", ".") if isinstance(value, str) else value)
    if not math.isfinite(result):
        raise ValueError(value)
    return result


def class_name(value: object) -> str:
    """In one spelling, or files from macOS and from Windows would make two classes of one."""
    name = unicodedata.normalize("NFC", " ".join(str(value).replace("\0", "").split()))
    if not (name and isinstance(value, str | int)):
        raise ValueError(value)
    return name


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    """labelImg and many converters write 0, or nothing."""
    with suppress(*_MALFORMED):
        if min(size := (number(width), number(height))) > 0:
            return size
    return None


def is_set(flag: object) -> bool:
    return str(flag).strip().lower() in ("1", "true")
