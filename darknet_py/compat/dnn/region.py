"""What OpenCV's Region layer does to a head's rows that Darknet does not."""

import numpy as np

from ...cfg.layers.heads import Head, Region
from ...cfg.values import real
from ...ops.nms import nms
from ...utils.arrays import Floats
from ..engine import SCORES


def thin_out(rows: Floats, head: Head, suppress: bool) -> None:
    """Zero the scores up to the section's `thresh`, and those that NMS at its `nms_threshold` drops."""
    if isinstance(head, Region):
        threshold, iou_threshold = _key(head, "thresh", 0.001), 0.4
    else:
        threshold, iou_threshold = _key(head, "thresh", 0.2), _key(head, "nms_threshold", 0)
    scores = rows[..., SCORES:]  # (N, boxes, classes)
    scores *= scores > threshold
    if suppress and iou_threshold > 0:
        image, row, classes = scores.nonzero()
        boxes, groups = rows[image, row, :4].astype(np.float64), image * head.classes + classes
        dropped = np.ones(len(row), bool)
        dropped[nms(boxes, scores[image, row, classes], groups, iou_threshold)] = False
        scores[image[dropped], row[dropped], classes[dropped]] = 0


def _key(head: Head, name: str, default: float) -> float:
    try:
        return real(head.section.options[name].value) if name in head.section.options else default
    except ValueError:
        raise head.problem(f"{name} is not a number. Write a fraction, such as {name}=0.2.", name) from None
