"""LabelMe's JSON, with one file for each image."""

import math
from typing import Any

from .base import AnnotatedImage, AnnotationFile, Box, is_set, noting_faults, refusing_malformed, stated_size

_BOXLESS = ("point", "points", "line", "linestrip")


def read_labelme(content: dict[str, Any], path: str) -> AnnotationFile:
    size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
    image = AnnotatedImage(str(content.get("imagePath") or ""), size)
    file = AnnotationFile(path, "LabelMe", is_for_one_image=True, lists_empty_images=False, images=[image])
    objects: dict[object, Box] = {}
    with refusing_malformed(path, "`shapes` must be a list"):
        shapes = list(content["shapes"])
    for index, shape in enumerate(shapes, 1):
        with noting_faults(image.faults, f"{path}: shape {index}"):
            kind, points = shape.get("shape_type") or "polygon", shape["points"]
            if kind in _BOXLESS or shape["label"] == "__ignore__":  # the latter marks a mask's uncertain border
                file.boxless[kind if kind in _BOXLESS else "__ignore__"] += 1
                continue
            if kind == "circle":  # its centre, and a point on its edge
                (x, y), radius = points[0], math.dist(*points)
                points = [(x - radius, y - radius), (x + radius, y + radius)]
            box = Box.around(shape["label"], points, is_set(shape.get("difficult")))
            # Polygons with one label and group are the visible pieces of one object.
            is_piece = kind == "polygon" and shape.get("group_id") is not None
            key = (box.name, shape["group_id"]) if is_piece else index
            if other := objects.get(key):
                box = Box.around(box.name, [box[1:3], box[3:5], other[1:3], other[3:5]], box.is_ignored)
            objects[key] = box
    image.boxes = list(objects.values())
    return file
