"""Detections in the text and JSON forms that scripts written for Darknet read."""

import json
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from ..errors import printable
from .classification import Classification
from .detections import Detections

_SMALLEST_SIDE = 1e-4  # less would be written as 0
_printable = lru_cache(maxsize=1 << 14)(printable)


def is_hidden(name: str) -> bool:
    """Darknet leaves these classes out of all that it prints and draws."""
    return name.startswith("dont_show")


def shown(found: Detections) -> Detections:
    hidden = [index for index in set(found.class_id.tolist()) if is_hidden(found.names[index])]
    return found[~np.isin(found.class_id, hidden)] if hidden else found


def text_lines(found: Detections, with_boxes: bool) -> Iterator[str]:
    """From left to right."""
    found = found[found.xyxy[:, 0].argsort(kind="stable")]
    for label, score, box in zip(found.labels(), found.confidence.tolist(), found.xyxy.tolist(), strict=True):
        line = f"{_printable(label)}: {score:.0%}"
        if with_boxes:
            left, top, right, bottom = box
            width, height = right - left, bottom - top
            line += f"\t(left_x: {left:4.0f}   top_y: {top:4.0f}   width: {width:4.0f}   height: {height:4.0f})"
        yield line


def best_classes(found: Detections) -> Detections:
    """One row for each box. A box has a row for every class over the threshold, and its best comes first."""
    return found[np.sort(np.unique(found.relative, return_index=True, axis=0)[1])]


def label_text(found: Detections) -> str:
    """A Darknet label file: each box with its best class, clipped to the image so that it can be trained on."""
    best = best_classes(found)
    best = Detections.from_relative(best.relative, best.confidence, best.class_id, best.names, (1, 1)).clip()
    best = best[best.relative[:, 2:].min(1) >= _SMALLEST_SIDE]
    rows = zip(best.class_id.tolist(), best.relative.tolist(), strict=True)
    return "".join("{} {:.4f} {:.4f} {:.4f} {:.4f}\n".format(index, *box) for index, box in rows)


def json_frame(frame_id: int, filename: str, found: Detections | Classification, time: float | None = None) -> str:
    """One element of AlexeyAB's result.json, on one line. A video's frame also has its time, in seconds."""
    when = "" if time is None else f', "time": {time:f}'
    return f'{{"frame_id": {frame_id}, "filename": {json.dumps(filename)}{when}, "objects": {found.to_json()}}}'
