"""One reader for each annotation format. A file's content, not its name, tells which it is.

supervision and globox have such readers too, but lose what is needed here: neither keeps VOC's `difficult`, globox
drops `iscrowd` and fails on a size of 0, supervision has no CVAT, and both stop at a file's first flaw.
"""

import json
from typing import Any
from xml.etree import ElementTree

from ....errors import DarknetError
from ....utils.files import read_text
from .base import AnnotationFile
from .coco import read_coco
from .cvat import read_cvat
from .labelme import read_labelme
from .voc import read_voc

SUFFIXES = (".json", ".xml")
MAX_MEGABYTES = 2048


def read_annotation_file(path: str) -> AnnotationFile | None:
    """None for JSON or XML of another kind."""
    text = read_text(path, "file of annotations", MAX_MEGABYTES)
    if path.lower().endswith(".xml"):
        root = _parse_xml(text, path)
        reader = {"annotation": read_voc, "annotations": read_cvat}.get(root.tag)
        return reader(root, path) if reader else None
    content = _parse_json(text, path)
    keys = content.keys() if isinstance(content, dict) else set()
    if keys >= {"images", "categories"}:
        return read_coco(content, path)
    return read_labelme(content, path) if "shapes" in keys else None


def _parse_xml(text: str, path: str) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(text.lstrip())  # it fetches no external entities, and limits the others
    except ElementTree.ParseError as error:
        raise DarknetError(f"{path}:{error.position[0]}: this is not valid XML ({error}). Export it again.") from None


def _parse_json(text: str, path: str) -> Any:
    try:
        return json.loads(text, object_hook=_without_outline)
    except (ValueError, RecursionError) as error:
        line = f":{error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise DarknetError(f"{path}{line}: this is not valid JSON ({error}). Export it again.") from None


def _without_outline(entry: dict[str, Any]) -> dict[str, Any]:
    """COCO's outlines would take most of the memory, and are not needed beside a box."""
    if entry.get("bbox"):
        entry.pop("segmentation", None)
    return entry
