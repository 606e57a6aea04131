"""COCO's JSON: one file with lists of images, categories and annotations, which refer to each other by id."""

from typing import Any

from ....errors import DarknetError
from .base import (
    AnnotatedImage,
    AnnotationFile,
    Box,
    class_name,
    is_set,
    noting_faults,
    number,
    refusing_malformed,
    stated_size,
)


def read_coco(content: dict[str, Any], path: str) -> AnnotationFile:
    file = AnnotationFile(path, "COCO")
    with refusing_malformed(path, "each image needs an id and a file_name, and each category an id and a name"):
        # Ids have gaps and start anywhere, so only their order is kept.
        categories = sorted(content["categories"], key=lambda each: _id(each["id"]).zfill(20))
        names = {_id(each["id"]): class_name(each["name"]) for each in categories}
        images = {
            _id(each["id"]): AnnotatedImage(
                str(each.get("file_name") or each["coco_url"]), stated_size(each.get("width"), each.get("height"))
            )
            for each in content["images"]
        }
        annotations = list(content.get("annotations") or ())
        parents = [each.get("supercategory") for each in categories]
    if len(images) < len(content["images"]):
        raise DarknetError(f"{path}: several images have one id, so their boxes cannot be told apart. Export it again.")
    used_ids = set()
    for index, each in enumerate(annotations, 1):
        with noting_faults(file.faults, place := f"{path}: annotation {index}"):
            image = images[_id(each["image_id"])]
            with noting_faults(image.faults, place):
                used_ids.add(category := _id(each["category_id"]))
                is_crowd = is_set(each.get("iscrowd")) or is_set(each.get("ignore"))
                image.boxes.append(Box.around(names[category], _points(each), is_crowd))
    file.images, file.names = list(images.values()), list(names.values())
    if "0" in names and names["0"] in parents[1:] and "0" not in used_ids:
        file.names.remove(names["0"])  # Roboflow puts a category without objects first, as the parent of the real ones
    return file


def _id(value: object) -> str:
    """Tools write the same id as 7, 7.0 or "7"."""
    return str(value).strip().removesuffix(".0")


def _points(annotation: dict[str, Any]) -> list[tuple[Any, Any]]:
    if annotation.get("bbox"):
        left, top, width, height = map(number, annotation["bbox"])
        return [(left, top), (left + width, top + height)]
    return [point for outline in annotation["segmentation"] for point in zip(outline[::2], outline[1::2], strict=True)]
