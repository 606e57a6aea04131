"""[yolo]: the deltas of YOLOv3 and later.

Each box of a cell is worked on as an image of its own, so tables are (N × boxes a cell, cells or truths, entries).
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import cast

import torch
from torch import Tensor

from ..boxes import area, giou, iou, iou_ascent, shape_iou
from ..cfg.learning import YoloLearning
from ..nn.heads import Size, Yolo, grid_of, relative
from .common import Collisions, Delta, Statistics, Truths, focal_factor, mean_over, pick

_CLASS_NEEDED_TO_IGNORE = 0.25


def yolo_delta(head: Yolo, x: Tensor, truth_rows: Tensor, net: Size, seen: int) -> Delta:
    spec, options = head.spec, cast(YoloLearning, head.spec.learning)
    rows = head.activate(head.rows(x))
    grid = grid_of(rows)
    outputs, boxes = (table.movedim(3, 1).flatten(2, 3).flatten(0, 1) for table in (rows, head.all_boxes(rows, net)))
    truths = Truths.on_grid(truth_rows.repeat_interleave(spec.boxes_per_cell, 0), spec.classes, grid)
    anchors = relative(head.anchors, net).repeat(len(x), 1)[:, None]
    rules = _Rules(options, spec.new_coords, anchors, _class_weights(head, x.device))

    delta, already_positive = _unassigned_deltas(head, rules, outputs, boxes, truths, grid)
    hits = Collisions(truths.cell, _assigned(head, truths, net))
    at_hits, boxes_at_hits, before = (pick(table, hits.slots) for table in (outputs, boxes, delta))

    box = rules.box(at_hits, boxes_at_hits, truths.boxes, truths.in_cell, truths.one_hot)
    box = before[..., :4] + hits.total(box) if spec.dialect.yolo_adds_collisions else hits.last(box)

    objectness = options.obj_normalizer * rules.weight_of(truths.one_hot) * (1 - at_hits[..., 4:5])
    if options.objectness_smooth:  # a positive keeps what the first pass gave it, unless that is exactly 0
        objectness = torch.where(before[..., 4:5] == 0, hits.first(objectness), before[..., 4:5])
    else:
        objectness = hits.last(objectness)

    # The first truth on a box sets all its classes; each later one sets only its own.
    taken = pick(already_positive, hits.slots)
    classes = torch.where(taken, before[..., 5:], hits.first(rules.all_classes(at_hits[..., 5:], truths.one_hot)))
    added = hits.any(truths.one_hot * (taken | ~hits.is_first[..., None]))
    classes = torch.where(added, rules.added_classes(at_hits[..., 5:]), classes)

    delta = hits.write(delta, torch.cat([box, objectness, classes], -1))
    if options.iou_thresh < 1:
        sharers = (delta[..., 5:] > 0).sum(-1, keepdim=True) * (delta[..., 4:5] != 0)
        delta[..., :4] /= sharers.clamp(min=1)

    overlap = iou(boxes_at_hits, truths.boxes)
    if options.iou_loss == "mse" or not options.show_details:
        cost = delta.square().sum()
    else:
        fit = giou(boxes_at_hits, truths.boxes) if options.iou_loss == "giou" else overlap
        cost = (
            options.iou_normalizer * mean_over(hits.hit, 1 - fit)
            + options.obj_normalizer * delta[..., 4:].square().sum()
        )
    statistics = Statistics.of(hits.hit, overlap, at_hits, truths.one_hot, outputs[..., 4])
    delta = delta.reshape(len(x), spec.boxes_per_cell, *grid, -1).movedim(1, 3)
    return Delta(head.unrows(options.delta_normalizer * delta), cost, statistics)


@dataclass(frozen=True)
class _Rules:
    """The deltas of one box that is to predict one truth."""

    options: YoloLearning
    new_coords: bool
    anchors: Tensor
    class_weights: Tensor

    def weight_of(self, one_hot: Tensor) -> Tensor:
        return (one_hot * self.class_weights).sum(-1, keepdim=True)

    def box(self, outputs: Tensor, boxes: Tensor, wanted: Tensor, in_cell: Tensor, one_hot: Tensor) -> Tensor:
        scale = self.options.iou_normalizer * self.weight_of(one_hot)
        if self.options.iou_loss == "mse":
            ratio = wanted[..., 2:] / self.anchors
            target = torch.cat([in_cell, (ratio / 4).sqrt() if self.new_coords else ratio.log()], -1)
            return scale * (2 - area(wanted)[..., None]) * (target - outputs[..., :4])
        sized = torch.cat([boxes[..., :2], torch.where(boxes[..., 2:] == 0, 1, boxes[..., 2:])], -1)
        ascent = iou_ascent(sized, wanted, self.options.iou_loss)
        if not self.new_coords:
            ascent[..., 2:] *= outputs[..., 2:4].exp()
        return (scale * ascent).nan_to_num(0, 0, 0).clamp(-self.options.max_delta, self.options.max_delta)

    def all_classes(self, probabilities: Tensor, one_hot: Tensor) -> Tensor:
        if self.options.focal_loss:
            return (one_hot - probabilities) * focal_factor(probabilities, one_hot)
        smoothing = self.options.label_smooth_eps
        delta = one_hot * (1 - smoothing) + smoothing / 2 - probabilities
        if not self.options.counters_per_class:  # Darknet applies cls_normalizer only along with the counters
            return delta
        return torch.where(one_hot > 0, delta * self.class_weights * self.options.cls_normalizer, delta)

    def added_classes(self, probabilities: Tensor) -> Tensor:
        return (1 - self.options.label_smooth_eps / 2 - probabilities) * self.class_weights


def _unassigned_deltas(
    head: Yolo, rules: _Rules, outputs: Tensor, boxes: Tensor, truths: Truths, grid: Size
) -> tuple[Tensor, Tensor]:
    """The first pass, over every box, and which of them it makes positives."""
    options, objectness, probabilities = rules.options, outputs[..., 4:5], outputs[..., 5:]
    overlap, nearest = truths.best_overlap(boxes)
    overlap = overlap[..., None]
    counted = overlap
    if head.spec.dialect.yolo_ignore_needs_class:
        counted = overlap * (probabilities.amax(-1, keepdim=True) > _CLASS_NEEDED_TO_IGNORE)
    if_ignored = counted - objectness if options.objectness_smooth else 0
    delta = torch.zeros_like(outputs)
    delta[..., 4:5] = options.obj_normalizer * torch.where(counted > options.ignore_thresh, if_ignored, -objectness)
    if options.truth_thresh >= 1:
        return delta, torch.zeros_like(overlap, dtype=torch.bool)

    wanted, one_hot = pick(truths.boxes, nearest), pick(truths.one_hot, nearest)
    cell = torch.arange(outputs.shape[1], device=outputs.device)
    in_cell = torch.stack([wanted[..., 0] * grid[1] - cell % grid[1], wanted[..., 1] * grid[0] - cell // grid[1]], -1)
    classes = rules.all_classes(probabilities, one_hot)
    target = overlap.square() if options.objectness_smooth else 1
    if options.objectness_smooth:
        classes = torch.where(one_hot > 0, rules.class_weights * (target - probabilities), classes)
    box = rules.box(outputs, boxes, wanted, in_cell, one_hot)
    positive = overlap > options.truth_thresh
    return torch.where(
        positive, torch.cat([box, options.obj_normalizer * (target - objectness), classes], -1), delta
    ), positive


def _assigned(head: Yolo, truths: Truths, net: Size) -> Tensor:
    """A truth goes to the best of all anchors if this head has it, and to the head's others over iou_thresh."""
    fits = shape_iou(truths.boxes[:, :, None, 2:], relative(head.all_anchors, net))
    own = head.anchor_indices.repeat(len(fits) // len(head.anchor_indices))[:, None]
    own_fit = fits.gather(2, own[..., None].expand(-1, fits.shape[1], 1))[..., 0]
    threshold = cast(YoloLearning, head.spec.learning).iou_thresh
    return truths.real & ((fits.argmax(-1) == own) | ((own_fit > threshold) & (threshold < 1)))


def _class_weights(head: Yolo, device: torch.device) -> Tensor:
    options, classes = cast(YoloLearning, head.spec.learning), head.spec.classes
    counts = [max(1, count) for count in options.counters_per_class]
    if counts and len(counts) != classes:
        raise head.spec.problem(f"give {classes} counts, one for each class, not {len(counts)}.", "counters_per_class")
    most = max(counts, default=1)
    return _constant(tuple(min(most / count, options.max_delta) for count in counts) or (1.0,) * classes, device)


@lru_cache(maxsize=64)
def _constant(values: tuple[float, ...], device: torch.device) -> Tensor:
    """Uploaded once, since a copy from the host would sync."""
    return torch.tensor(values, dtype=torch.float32, device=device)
