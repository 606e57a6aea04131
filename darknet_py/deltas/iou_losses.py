"""The box deltas of `iou_loss=iou`, `giou`, `diou` and `ciou`: AlexeyAB's `dx_box_iou` in box.c.

They move a box so as to raise its IoU with the truth, or a variant that also guides boxes which miss the truth:

    GIoU = IoU - (enclosing area - union) / enclosing area     Rezatofighi et al. 2019, arXiv:1902.09630
    DIoU = IoU - centre distance² / enclosing diagonal²        Zheng et al. 2019, arXiv:1911.08287
    CIoU = DIoU - a term for unlike aspect ratios              the same paper

Autograd would give other numbers, because Darknet's derivatives depart from the true ones. Each departure is marked.
"""

import math

import torch
from torch import Tensor

from ..ops.boxes import area, shared_length, to_corners


def iou_ascent(boxes: Tensor, truths: Tensor, kind: str) -> Tensor:
    """The direction in which to change each box's x, y, w and h. Boxes, truths and the result are (..., 4)."""
    shared = torch.stack([shared_length(boxes, truths, axis) for axis in (0, 1)], -1)  # (..., 2): width, height
    enclosing = boxes[..., 2:] + truths[..., 2:] - shared  # (..., 2)
    intersection = shared.prod(-1, keepdim=True)  # (..., 1). Departure: it is not 0 for boxes that do not touch
    union = (area(boxes) + area(truths))[..., None] - intersection  # (..., 1)

    # How the areas grow when the left, top, right or bottom edge moves outwards. All are (..., 4).
    ours, theirs = to_corners(boxes), to_corners(truths)
    overhang = torch.cat([theirs[..., :2] - ours[..., :2], ours[..., 2:] - theirs[..., 2:]], -1)
    d_intersection = (overhang < 0) * _edge_lengths(shared)
    d_union = _edge_lengths(boxes[..., 2:]) - d_intersection
    has_iou_term = union > 0 if kind == "iou" else (union > 0) & (shared > 0).all(-1, keepdim=True)
    by_edge = torch.where(has_iou_term, (union * d_intersection - intersection * d_union) / union.square(), 0)
    if kind == "giou":
        hull = enclosing.prod(-1, keepdim=True)
        by_edge = by_edge + (hull * d_union - union * (overhang > 0) * _edge_lengths(enclosing)) / hull.square()

    by_centre = by_edge[..., 2:] - by_edge[..., :2]  # (..., 2)
    by_size = by_edge[..., 2:] + by_edge[..., :2]  # (..., 2). Departure: twice the true derivative

    if kind in ("diou", "ciou"):
        offset = truths[..., :2] - boxes[..., :2]
        distance, diagonal = offset.square().sum(-1, keepdim=True), enclosing.square().sum(-1, keepdim=True)
        low_is_outside, high_is_outside = (overhang > 0).to(boxes.dtype).chunk(2, -1)  # (..., 2) each
        by_diagonal = enclosing * distance / diagonal.square()
        # Departure: the second term has the wrong sign.
        by_centre = by_centre + 2 * (offset / diagonal - by_diagonal * (high_is_outside - low_is_outside))
        by_size = by_size + by_diagonal * (high_is_outside + low_is_outside)
    if kind == "ciou":
        by_size = by_size + _aspect_ascent(boxes, truths, intersection / union)
    return torch.cat([by_centre, by_size], -1)  # (..., 4)


def _aspect_ascent(boxes: Tensor, truths: Tensor, iou: Tensor) -> Tensor:
    """CIoU's term, by w and h. Departure: it is not divided by w² + h²."""
    width, height = boxes[..., 2:3], boxes[..., 3:]
    angle = (truths[..., 2:3] / truths[..., 3:]).atan() - (width / height).atan()
    v = 4 / math.pi**2 * angle.square()  # v and alpha are the paper's names
    alpha = v / (1 - iou + v + 1e-6)
    return alpha * 8 / math.pi**2 * angle * torch.cat([height, -width], -1)  # (..., 2)


def _edge_lengths(sizes: Tensor) -> Tensor:
    """Of the left, top, right and bottom edge: height, width, height, width."""
    return torch.cat([sizes.flip(-1)] * 2, -1)  # (..., 4)
