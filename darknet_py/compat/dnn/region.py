"""What OpenCV's Region layer does to a head's rows that Darknet does not."""

import torch
from torch import Tensor

from ...backends.openvino.backend import limit_torch_threads
from ...cfg.layers.heads import Head, Region
from ...cfg.values import real
from ...ops.nms import nms
from ..engine import SCORES


@limit_torch_threads()
def thin_out(rows: Tensor, head: Head, suppress: bool) -> None:
    """Zero the scores up to the section's `thresh`, and those that NMS at its `nms_threshold` drops."""
    if isinstance(head, Region):
        threshold, overlap = _key(head, "thresh", 0.001), 0.4
    else:
        threshold, overlap = _key(head, "thresh", 0.2), _key(head, "nms_threshold", 0)
    scores = torch.threshold_(rows[..., SCORES:], threshold, 0)
    if suppress and overlap > 0:
        image, row, classes = scores.nonzero(as_tuple=True)
        dropped = torch.ones_like(row, dtype=torch.bool)
        groups = image * head.classes + classes
        dropped[nms(rows[image, row, :4].double(), scores[image, row, classes], groups, overlap)] = False
        scores[image[dropped], row[dropped], classes[dropped]] = 0


def _key(head: Head, name: str, default: float) -> float:
    try:
        return real(head.section.options[name].value) if name in head.section.options else default
    except ValueError:
        raise head.problem(f"{name} is not a number. Write a fraction, such as {name}=0.2.", name) from None
