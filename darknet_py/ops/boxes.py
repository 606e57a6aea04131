"""All box arithmetic. A box is cx, cy, w, h on the last axis unless a name says otherwise."""

import math

import torch
from torch import Tensor


def to_corners(boxes: Tensor) -> Tensor:
    centres, half = boxes[..., :2], boxes[..., 2:] / 2
    return torch.cat([centres - half, centres + half], -1)


def iou(a: Tensor, b: Tensor, distance_power: float | None = None) -> Tensor:
    """Intersection over union; with a power, less (centre distance² / enclosing diagonal²) to that power."""
    a_x, a_y, a_w, a_h = a.unbind(-1)
    b_x, b_y, b_w, b_h = b.unbind(-1)
    shared_w, enclosing_w = _shared_and_enclosing(a_x, a_w, b_x, b_w)
    shared_h, enclosing_h = _shared_and_enclosing(a_y, a_h, b_y, b_h)
    intersection = shared_w.clamp(min=0) * shared_h.clamp(min=0)
    overlap = torch.where(intersection > 0, intersection / (a_w * a_h + b_w * b_h - intersection), 0)
    if distance_power is None:
        return overlap
    distance = (a_x - b_x).square() + (a_y - b_y).square()
    diagonal = enclosing_w.square() + enclosing_h.square()
    return overlap - torch.where(diagonal > 0, (distance / diagonal) ** distance_power, 0)


def giou(a: Tensor, b: Tensor) -> Tensor:
    """The IoU, less the share of the enclosing box that neither covers."""
    shared, enclosing = _shared_and_enclosing(a[..., :2], a[..., 2:], b[..., :2], b[..., 2:])
    union = area(a) + area(b) - shared.clamp(min=0).prod(-1)
    return iou(a, b) - 1 + union / enclosing.prod(-1)


def area(boxes: Tensor) -> Tensor:
    return boxes[..., 2] * boxes[..., 3]


def shape_iou(a_sides: Tensor, b_sides: Tensor) -> Tensor:
    """The IoU of boxes with one centre, from their widths and heights."""
    shared = torch.minimum(a_sides, b_sides).prod(-1)
    return shared / (a_sides.prod(-1) + b_sides.prod(-1) - shared)


def iou_ascent(boxes: Tensor, truths: Tensor, kind: str) -> Tensor:
    """AlexeyAB's direction of rising "iou", "giou", "diou" or "ciou", by cx, cy, w and h.

    It is not the true gradient: the intersection is not clamped, the overlap terms are doubled for w and h, the
    diagonal's term has the wrong sign for x and y, and the aspect term is not divided by w² + h².
    """
    ours, theirs = to_corners(boxes), to_corners(truths)
    shared, enclosing = _shared_and_enclosing(boxes[..., :2], boxes[..., 2:], truths[..., :2], truths[..., 2:])
    intersection = shared.prod(-1, keepdim=True)
    union = (area(boxes) + area(truths))[..., None] - intersection
    # Derivatives are first taken by moving each edge outwards: left, top, right, bottom.
    beyond = torch.cat([theirs[..., :2] - ours[..., :2], ours[..., 2:] - theirs[..., 2:]], -1)
    d_intersection = (beyond < 0) * _edge_lengths(shared)
    d_union = _edge_lengths(boxes[..., 2:]) - d_intersection
    counts = union > 0 if kind == "iou" else (union > 0) & (shared > 0).all(-1, keepdim=True)
    by_edge = torch.where(counts, (union * d_intersection - intersection * d_union) / union.square(), 0)
    if kind == "giou":
        hull = enclosing.prod(-1, keepdim=True)
        by_edge = by_edge + (hull * d_union - union * (beyond > 0) * _edge_lengths(enclosing)) / hull.square()
    by_centre, by_side = by_edge[..., 2:] - by_edge[..., :2], by_edge[..., 2:] + by_edge[..., :2]
    if kind in ("diou", "ciou"):
        offset = truths[..., :2] - boxes[..., :2]
        distance, diagonal = offset.square().sum(-1, keepdim=True), enclosing.square().sum(-1, keepdim=True)
        low, high = (beyond > 0).to(boxes.dtype).chunk(2, -1)
        pull = enclosing * distance / diagonal.square()
        by_centre = by_centre + 2 * (offset / diagonal - pull * (high - low))
        by_side = by_side + pull * (high + low)
    if kind == "ciou":
        width, height = boxes[..., 2:3], boxes[..., 3:]
        angle = (truths[..., 2:3] / truths[..., 3:]).atan() - (width / height).atan()
        misfit = 4 / math.pi**2 * angle.square()
        weight = misfit / (1 - intersection / union + misfit + 1e-6)
        by_side = by_side + weight * 8 / math.pi**2 * angle * torch.cat([height, -width], -1)
    return torch.cat([by_centre, by_side], -1)


def _edge_lengths(sides: Tensor) -> Tensor:
    return torch.cat([sides.flip(-1)] * 2, -1)


def _shared_and_enclosing(a_centre: Tensor, a_side: Tensor, b_centre: Tensor, b_side: Tensor) -> tuple[Tensor, Tensor]:
    ends = torch.minimum(a_centre.add(a_side, alpha=0.5), b_centre.add(b_side, alpha=0.5))
    starts = torch.maximum(a_centre.sub(a_side, alpha=0.5), b_centre.sub(b_side, alpha=0.5))
    shared = ends - starts
    return shared, a_side + b_side - shared
