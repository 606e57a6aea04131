"""The result files of the Pascal VOC and COCO challenges, as Darknet writes them."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch

from ...errors import DarknetError, quoted, warn
from ...ops.nms import nms
from ...results.detections import Detections
from ...utils.arrays import Floats, Pixels
from ...utils.files import writing

Results = Iterable[tuple[int, Pixels, Detections]]  # each with its index in the list
_COCO_CATEGORIES = sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})
_COCO_ENTRY = '{"image_id":%d, "category_id":%d, "bbox":[%f, %f, %f, %f], "score":%f}'
_VOC_LINE = b"%s %f %f %f %f %f\n"


def suppressed(found: Detections, pixels: Pixels, overlap: float, distance_power: float | None) -> Detections:
    """In `valid` alone Darknet suppresses in pixels, which matters where NMS measures distances."""
    boxes = torch.from_numpy(found.relative) * torch.tensor(pixels.shape[1::-1] * 2)
    scores, classes = torch.from_numpy(found.confidence), torch.from_numpy(found.class_id)
    return found[nms(boxes, scores, classes, overlap, distance_power).numpy()]


def write_voc(prefix: str, results: Results, paths: Sequence[str], names: Sequence[str]) -> None:
    """A file for each class. Pixels count from 1."""
    targets = [prefix + re.sub(r'[/\\:*?"<>|\x00-\x1f]', "_", name) + ".txt" for name in names]
    target, uses = Counter(targets).most_common(1)[0]
    if uses > 1:
        raise DarknetError(f"{uses} classes would share {quoted(target)}. Give each a name of its own.")
    texts = [bytearray() for _ in names]  # there may be more classes than a process can open files
    for index, pixels, found in results:
        stem = os.fsencode(Path(paths[index]).stem)
        corners = _clipped(found, pixels, first=1).tolist()
        for class_id, score, box in zip(found.class_id.tolist(), found.confidence.tolist(), corners, strict=True):
            texts[class_id] += _VOC_LINE % (stem, score, *box)
    for target, text in zip(targets, texts, strict=True):
        with writing(target) as file:
            file.write(text)


def write_coco(target: Path, results: Results, image_ids: Sequence[int]) -> None:
    with writing(target) as file:
        file.write(b"[")
        separator = "\n"
        for index, pixels, found in results:
            categories = _COCO_CATEGORIES if len(found.names) <= 80 else range(1, len(found.names) + 1)
            boxes = _clipped(found, pixels, first=0)
            boxes[:, 2:] -= boxes[:, :2]
            for class_id, box, score in zip(
                found.class_id.tolist(), boxes.tolist(), found.confidence.tolist(), strict=True
            ):
                file.write((separator + _COCO_ENTRY % (image_ids[index], categories[class_id], *box, score)).encode())
                separator = ",\n"
        file.write(b"\n]\n")


def coco_image_ids(paths: Sequence[str], prefer_leading: bool) -> Sequence[int]:
    """The number that starts each name, or follows its last underscore. Failing that, places in the list."""
    patterns = [r"([0-9]+)", r"(?:.*_)?([0-9]+)[^_]*$"]
    for pattern in patterns if prefer_leading else reversed(patterns):
        ids = [int(match[1]) for path in paths if (match := re.match(pattern, Path(path).stem))]
        if len(ids) == len(paths) and len(set(ids)) == len(set(paths)):
            return ids
    warn("The images' names do not each hold a number of their own, so image_id is the place in the list, from 1.")
    return range(1, len(paths) + 1)


def _clipped(found: Detections, pixels: Pixels, first: int) -> Floats:
    corners = found.xyxy + first
    return np.hstack(
        [corners[:, :2].clip(min=first), np.minimum(corners[:, 2:], np.array(pixels.shape[1::-1], np.float32))]
    )
