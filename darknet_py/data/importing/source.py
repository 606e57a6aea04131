"""What a user's data set holds, before its classes are numbered and its splits are settled."""

import os
from dataclasses import dataclass, field

from ...io.inputs import IMAGE_SUFFIXES
from ..faults import Faults
from ..labels import Splitter
from .formats.base import Box

CONVERTED_SUFFIX = ".dataset"  # of the folder in which `new` keeps converted labels


@dataclass
class Source:
    faults: Faults
    splits: dict[str, str | None] = field(default_factory=dict)  # each image's absolute path, and its split if known
    names: list[str] = field(default_factory=list)  # the classes in order, if they are declared
    # An export's boxes by image, in fractions. Without them, each image has a .txt file.
    boxes: dict[str, list[Box]] | None = None
    splitter: Splitter | None = None  # None for Darknet's own form


def files_below(folder: str) -> list[str]:
    """As absolute paths. Hidden files, and the copies that `new` made for another project, are passed over."""
    paths: list[str] = []
    seen = set()
    for parent, subfolders, files in os.walk(os.path.abspath(folder), followlinks=True):
        seen.add(os.path.realpath(parent))
        subfolders[:] = [
            name
            for name in sorted(subfolders)
            if not (name.startswith(".") or name.endswith(CONVERTED_SUFFIX))
            and os.path.realpath(os.path.join(parent, name)) not in seen  # a link may lead in a circle
        ]
        paths += (os.path.join(parent, name) for name in sorted(files) if not name.startswith("."))
    return paths


def image_files_below(folder: str) -> list[str]:
    return [path for path in files_below(folder) if path.lower().endswith(IMAGE_SUFFIXES)]
