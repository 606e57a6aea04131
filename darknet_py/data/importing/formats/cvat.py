"""CVAT's XML: "CVAT for images" has shapes by image, and "CVAT for video" has them by track."""

import math
from collections.abc import Mapping
from xml.etree.ElementTree import Element

from ....io.paths import split_named
from .base import (
    AnnotatedImage,
    AnnotationFile,
    Box,
    Point,
    class_name,
    is_set,
    noting_faults,
    number,
    refusing_malformed,
    stated_size,
)

_WITH_AREA = ("box", "polygon", "ellipse", "mask")


def read_cvat(root: Element, path: str) -> AnnotationFile:
    file = AnnotationFile(path, "CVAT", lists_empty_images=root.find("track") is None)
    with refusing_malformed(path, "each <label> needs a <name>"):
        labels = (label for label in root.iterfind("meta//labels/label") if not label.findtext("parent"))
        file.names = [class_name(label.findtext("name")) for label in labels]  # but for a skeleton's points
    for entry in root.iterfind("image"):
        size = stated_size(entry.get("width"), entry.get("height"))
        image = AnnotatedImage(entry.get("name", ""), size, split=split_named(entry.get("subset", "")))
        file.images.append(image)
        for shape in entry:
            _add(shape, shape.get("label"), image, file)
    frames: dict[tuple[str, str], AnnotatedImage] = {}
    for track in root.iterfind("track"):
        subset = track.get("subset", "")
        for shape in track:
            if not is_set(shape.get("outside")):  # the frame at which an object has left
                name = f"frame_{shape.get('frame', '').zfill(6)}"
                frame = frames.setdefault((subset, name), AnnotatedImage(name, None, split=split_named(subset)))
                _add(shape, track.get("label"), frame, file)
    file.images += frames.values()
    return file


def _add(shape: Element, label: str | None, image: AnnotatedImage, file: AnnotationFile) -> None:
    if shape.tag not in _WITH_AREA:
        file.boxless[shape.tag] += 1
        return
    flags = (each.text for each in shape.iterfind("attribute") if each.get("name") in ("difficult", "is_crowd"))
    with noting_faults(image.faults, f"{file.path}: a {shape.tag} in {image.name}"):
        image.boxes.append(Box.around(label, _points(shape.tag, shape.attrib), any(map(is_set, flags))))


def _points(kind: str, values: Mapping[str, str]) -> list[Point]:
    def read(*keys: str) -> list[float]:
        return [number(values[key]) for key in keys]

    if kind == "polygon":
        return [(number(x), number(y)) for x, y in (point.split(",") for point in values["points"].split(";"))]
    if kind == "mask":
        left, top, width, height = read("left", "top", "width", "height")
        return [(left, top), (left + width, top + height)]
    # Boxes and ellipses may be turned about their centres. The result is the upright box around them.
    angle = math.radians(number(values.get("rotation", 0)))
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    if kind == "ellipse":
        x, y, rx, ry = read("cx", "cy", "rx", "ry")
        half_width, half_height = math.hypot(rx * cos, ry * sin), math.hypot(rx * sin, ry * cos)
    else:
        left, top, right, bottom = read("xtl", "ytl", "xbr", "ybr")
        x, y, rx, ry = (left + right) / 2, (top + bottom) / 2, abs(right - left) / 2, abs(bottom - top) / 2
        half_width, half_height = rx * cos + ry * sin, rx * sin + ry * cos
    return [(x - half_width, y - half_height), (x + half_width, y + half_height)]
