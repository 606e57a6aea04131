"""Detections in the text and JSON forms that scripts written for Darknet read."""

import json
from collections.abc import Iterator
from typing import BinaryIO

from .detections import Detections
from .errors import printable


def shown(found: Detections) -> Detections:
    """Darknet leaves out the classes whose names begin with dont_show."""
    return found[[row for row, name in enumerate(found.class_name) if not name.startswith("dont_show")]]


def text_lines(found: Detections, with_boxes: bool) -> Iterator[str]:
    """From left to right."""
    found = found[found.xyxy[:, 0].argsort(kind="stable")]
    for name, score, box in zip(found.class_name, found.confidence.tolist(), found.xyxy.tolist(), strict=True):
        left, top, right, bottom = box
        place = (
            f"\t(left_x: {left:4.0f}   top_y: {top:4.0f}   width: {right - left:4.0f}   height: {bottom - top:4.0f})"
        )
        yield f"{printable(name)}: {score:.0%}{place if with_boxes else ''}"


class JsonFrames:
    """Writes AlexeyAB's result.json a frame at a time."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._separator = b"\n"
        file.write(b"[")

    def add(self, frame_id: int, filename: str, found: Detections) -> None:
        rows = zip(
            found.class_id.tolist(), found.class_name, found.relative.tolist(), found.confidence.tolist(), strict=True
        )
        objects = [
            {
                "class_id": class_id,
                "name": name,
                "relative_coordinates": {
                    key: round(value, 6)
                    for key, value in zip(("center_x", "center_y", "width", "height"), box, strict=True)
                },
                "confidence": round(score, 6),
            }
            for class_id, name, box, score in rows
        ]
        self._file.write(
            self._separator + json.dumps({"frame_id": frame_id, "filename": filename, "objects": objects}).encode()
        )
        self._separator = b",\n"

    def close(self) -> None:
        self._file.write(b"\n]\n")
