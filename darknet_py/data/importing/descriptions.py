"""Data sets that a data.yaml or a .data file describes. Their labels are .txt files, as in Darknet."""

import os
import warnings
from collections.abc import Iterator
from typing import Any

from ...errors import DarknetError, warn
from ...io.inputs import IMAGE_SUFFIXES, images_among
from ...io.lists import read_list, shown
from ...io.names import read_names
from ...io.paths import locate, plain_path, split_named
from ...io.relocation import relocate_file
from ...io.yaml_files import read_yaml
from ..datafile import read_data_file
from ..dataset import existing_images
from ..faults import Faults
from ..labels import split_boxes
from .source import Source, files_below
from .splits import strongest


def read_data_yaml(path: str) -> Source:
    """Ultralytics' and Roboflow's form. Its `download` script is never run."""
    content = read_yaml(path)
    splitter = _without_keypoints if "kpt_shape" in content else _boxes_or_polygon
    source = Source(Faults(path), names=list(read_names(path)), splitter=splitter)
    # CVAT names the keys after a project's subsets, as in `Validation:`.
    places = [(split, written) for key in content if (split := split_named(key)) for written in _texts(content[key])]
    for split, written in places:
        if found := _locate_in_yaml(written, content, path):
            _add(source, split, found, os.path.dirname(path))
        elif split == "train":
            raise DarknetError(f"{path}: {shown(written)} does not exist. Write its path from this file's folder.")
        else:  # Roboflow names all three, whether or not they exist
            warn(f"{path}: {shown(written)} does not exist, so it is left out.")
    return source


def read_darknet_data(path: str) -> Source:
    """Darknet's own form, which CVAT exports as "YOLO 1.1", with a key for each subset."""
    with warnings.catch_warnings(action="ignore"):  # of those keys, and of the data/ that CVAT puts before each path
        data = read_data_file(path)
        names = data.side_file("names")
    source = Source(Faults(path), names=list(read_names(names)) if names else [])
    base = data.base() or ""
    for key, option in data.section.options.items():
        if (split := split_named(key)) and key != "eval":
            if not (found := locate(option.value, base) or relocate_file(option.value, path)):
                raise DarknetError(
                    f"{data.section.place(key)}: {shown(option.value)} does not exist. Correct the path."
                )
            _add(source, split, found, base)
    return source


def _add(source: Source, split: str, place: str, base: str) -> None:
    if os.path.isdir(place):
        images = images_among(files_below(place), place)
    elif place.lower().endswith(IMAGE_SUFFIXES):
        images = [place]
    else:
        listed = read_list(place, base)
        images = existing_images(listed, source.faults) if listed.entries else []
    for image in map(os.path.abspath, images):
        source.splits[image] = strongest((source.splits.get(image), split))


def _texts(value: object) -> Iterator[str]:
    return (each for each in (value if isinstance(value, list) else [value]) if each and isinstance(each, str))


def _locate_in_yaml(written: str, content: dict[str, Any], path: str) -> str | None:
    home, entry = os.path.dirname(path), plain_path(written)
    root = plain_path(next(_texts(content.get("path")), ""))
    # Roboflow writes ../train/images for the folder beside its file. `path` often names a folder on another machine.
    beside = locate(entry.removeprefix("../"), home)
    as_written = locate(os.path.normpath(os.path.join(root, entry)), home)
    if beside and as_written and "roboflow" not in content and not os.path.samefile(beside, as_written):
        raise DarknetError(f"{path}: {shown(written)} could be {beside} or {as_written}. Write the path in full.")
    return beside or as_written or relocate_file(os.path.join(root, entry), path)


def _boxes_or_polygon(fields: list[str]) -> list[list[str]]:
    """Segmentation and oriented boxes are a class and then x, y for each corner."""
    if len(fields) < 7 or len(fields) % 2 == 0:
        return split_boxes(fields)
    try:
        xs, ys = list(map(float, fields[1::2])), list(map(float, fields[2::2]))
    except ValueError:
        raise ValueError("is not all numbers. Write the class's number, then x and y for each corner.") from None
    x, y, width, height = (min(xs) + max(xs)) / 2, (min(ys) + max(ys)) / 2, max(xs) - min(xs), max(ys) - min(ys)
    return [[fields[0], *map(str, (x, y, width, height))]]


def _without_keypoints(fields: list[str]) -> list[list[str]]:
    return split_boxes(fields[:5])
