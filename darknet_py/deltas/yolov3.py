"""[yolo] and [Gaussian_yolo]: the deltas of YOLOv3 and later.

Each box of a cell is worked on as an image of its own, so tables are (N × boxes a cell, cells or truths, entries).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, cast

import torch
from torch import Tensor

from ..cfg.layers.heads import GaussianTrainOptions, MaskedTrainOptions, YoloTrainOptions
from ..nn.layers.heads import Size, Yolo, grid_of, relative
from ..ops.boxes import area, giou, iou, shape_iou
from .common import Collisions, Delta, Statistics, Truths, constant, focal_factor, mean_over, pick
from .iou_losses import iou_ascent

_CLASS_NEEDED_TO_IGNORE = 0.25
_SPREAD_FLOOR = 0.3


def yolo_delta(head: Yolo, x: Tensor, truth_rows: Tensor, net: Size, seen: int) -> Delta:
    spec, options = head.spec, cast(MaskedTrainOptions, head.spec.train_options)
    rows = head.activate(head.rows(x))
    grid = grid_of(rows)
    outputs, boxes = (table.movedim(3, 1).flatten(2, 3).flatten(0, 1) for table in (rows, head.all_boxes(rows, net)))
    truths = Truths.on_grid(truth_rows.repeat_interleave(spec.boxes_per_cell, 0), spec.classes, grid)
    anchors = relative(head.anchors, net).repeat(len(x), 1)[:, None]
    rules = _Rules(options, spec.new_coords, anchors, _class_weights(head, x.device))

    first_pass, already_positive = _unassigned_deltas(head, rules, outputs, boxes, truths, grid)
    hits = Collisions(truths.cell, _assigned(head, truths, net))
    at_hits, boxes_at_hits = pick(outputs, hits.slots), pick(boxes, hits.slots)
    before = _Entries(*(pick(part, hits.slots) for part in first_pass))

    box = rules.box(at_hits, boxes_at_hits, truths.boxes, truths.in_cell, truths.one_hot)
    box = before.box + hits.total(box) if spec.dialect.yolo_adds_collisions else hits.last(box)

    objectness = options.obj_normalizer * rules.weight_of(truths.one_hot) * (1 - at_hits[..., 4:5])
    if options.objectness_smooth and not rules.is_gaussian:  # it keeps what the first pass gave it, unless that is 0
        objectness = torch.where(before.objectness == 0, hits.first(objectness), before.objectness)
    else:
        objectness = hits.last(objectness)

    # The first truth on a box sets all its classes; each later one sets only its own.
    taken, probabilities = pick(already_positive, hits.slots), at_hits[..., 5 : 5 + spec.classes]
    classes = torch.where(taken, before.classes, hits.first(rules.all_classes(probabilities, truths.one_hot)))
    added = hits.any(truths.one_hot * (taken | ~hits.is_first[..., None]))
    classes = torch.where(added, rules.added_classes(probabilities), classes)

    box, objectness, classes = map(hits.write, first_pass, (box, objectness, classes))
    if options.iou_thresh < 1 or rules.is_gaussian:
        sharers = (classes > 0).sum(-1, keepdim=True) * ((objectness != 0) | rules.is_gaussian)
        box = box / sharers.clamp(min=1)
    delta = torch.cat([box[..., :4], objectness, classes, box[..., 4:]], -1)

    overlap = (giou if rules.is_gaussian and options.iou_loss != "mse" else iou)(boxes_at_hits, truths.boxes)
    if isinstance(options, YoloTrainOptions) and options.iou_loss != "mse" and options.show_details:
        fit = giou(boxes_at_hits, truths.boxes) if options.iou_loss == "giou" else overlap
        cost = (
            options.iou_normalizer * mean_over(hits.hit, 1 - fit)
            + options.obj_normalizer * delta[..., 4:].square().sum()
        )
    else:
        cost = delta.square().sum()
    statistics = Statistics.of(hits.hit, overlap, at_hits, truths.one_hot, outputs[..., 4])
    delta = delta.reshape(len(x), spec.boxes_per_cell, *grid, -1).movedim(1, 3)
    return Delta(head.unrows(options.delta_normalizer * delta), cost, statistics)


class _Entries(NamedTuple):
    box: Tensor  # x, y, w, h, and then any uncertainties
    objectness: Tensor
    classes: Tensor


@dataclass(frozen=True)
class _Rules:
    """The deltas of one box that is to predict one truth."""

    options: MaskedTrainOptions
    new_coords: bool
    anchors: Tensor
    class_weights: Tensor

    @property
    def is_gaussian(self) -> bool:
        return isinstance(self.options, GaussianTrainOptions)

    def weight_of(self, one_hot: Tensor) -> Tensor:
        return (one_hot * self.class_weights).sum(-1, keepdim=True)

    def box(self, outputs: Tensor, boxes: Tensor, wanted: Tensor, in_cell: Tensor, one_hot: Tensor) -> Tensor:
        options, size_weight = self.options, 2 - area(wanted)[..., None]
        scale = options.iou_normalizer * self.weight_of(one_hot)
        ratio = wanted[..., 2:] / self.anchors
        residual = torch.cat([in_cell, (ratio / 4).sqrt() if self.new_coords else ratio.log()], -1) - outputs[..., :4]
        if isinstance(options, GaussianTrainOptions):
            by_mean, by_spread = _likelihood_ascent(residual, outputs[..., -4:])
            place = size_weight * by_mean if options.iou_loss == "mse" else self._iou_ascent(outputs, boxes, wanted)
            delta = torch.cat([scale * place, options.uc_normalizer * size_weight * by_spread], -1)
        elif options.iou_loss == "mse":
            return scale * size_weight * residual
        else:
            delta = scale * self._iou_ascent(outputs, boxes, wanted)
        return delta.nan_to_num(0, 0, 0).clamp(-options.max_delta, options.max_delta)

    def _iou_ascent(self, outputs: Tensor, boxes: Tensor, wanted: Tensor) -> Tensor:
        sized = torch.cat([boxes[..., :2], torch.where(boxes[..., 2:] == 0, 1, boxes[..., 2:])], -1)
        ascent = iou_ascent(sized, wanted, self.options.iou_loss)
        if not self.new_coords:
            ascent[..., 2:] *= outputs[..., 2:4].exp()
        return ascent

    def all_classes(self, probabilities: Tensor, one_hot: Tensor) -> Tensor:
        if isinstance(self.options, YoloTrainOptions) and self.options.focal_loss:
            return (one_hot - probabilities) * focal_factor(probabilities, one_hot)
        smoothing = self.options.label_smooth_eps
        delta = one_hot * (1 - smoothing) + smoothing / 2 - probabilities
        if not self.options.counters_per_class:  # Darknet applies cls_normalizer only along with the counters
            return delta
        return torch.where(one_hot > 0, delta * self.class_weights * self.options.cls_normalizer, delta)

    def added_classes(self, probabilities: Tensor) -> Tensor:
        return (1 - self.options.label_smooth_eps / 2 - probabilities) * self.class_weights


def _likelihood_ascent(residual: Tensor, spread: Tensor) -> tuple[Tensor, Tensor]:
    """By the mean and by the spread of a Gaussian. It fades where the truth is far out in a tail."""
    distance = residual / spread
    density = (-distance.square() / 2).exp() / (math.sqrt(2 * math.pi) * (spread + _SPREAD_FLOOR))
    trust = density / (density + 1e-9) / 2
    return trust * distance / spread, trust * (distance.square() / spread - 1 / (spread + _SPREAD_FLOOR))


def _unassigned_deltas(
    head: Yolo, rules: _Rules, outputs: Tensor, boxes: Tensor, truths: Truths, grid: Size
) -> tuple[_Entries, Tensor]:
    """The first pass, over every box, and which of them it gives class deltas."""
    options, objectness, probabilities = rules.options, outputs[..., 4:5], outputs[..., 5 : 5 + head.spec.classes]
    overlap, nearest = truths.best_overlap(boxes)
    counted = overlap = overlap[..., None]
    if head.spec.dialect.yolo_ignore_needs_class:
        counted = overlap * (probabilities.amax(-1, keepdim=True) > _CLASS_NEEDED_TO_IGNORE)
    ignored = counted > options.ignore_thresh
    if_ignored = (counted.square() if rules.is_gaussian else counted) - objectness if options.objectness_smooth else 0
    delta = _Entries(
        outputs.new_zeros(*outputs.shape[:2], head.spec.box_entries - 1),
        options.obj_normalizer * torch.where(ignored, if_ignored, -objectness),
        torch.zeros_like(probabilities),
    )
    taken = ignored & (rules.is_gaussian and options.objectness_smooth)
    if options.truth_thresh >= 1 and not (rules.is_gaussian and options.objectness_smooth):
        return delta, taken

    wanted, one_hot = pick(truths.boxes, nearest), pick(truths.one_hot, nearest)
    cell = torch.arange(outputs.shape[1], device=outputs.device)
    in_cell = torch.stack([wanted[..., 0] * grid[1] - cell % grid[1], wanted[..., 1] * grid[0] - cell // grid[1]], -1)
    classes = rules.all_classes(probabilities, one_hot)
    delta = delta._replace(classes=classes * taken)
    target = overlap.square() if options.objectness_smooth else 1
    if options.objectness_smooth:
        classes = torch.where(one_hot > 0, rules.class_weights * (target - probabilities), classes)
    box = rules.box(outputs, boxes, wanted, in_cell, one_hot)
    positive = overlap > options.truth_thresh
    if_positive = (box, options.obj_normalizer * (target - objectness), classes)
    return _Entries(*(torch.where(positive, *pair) for pair in zip(if_positive, delta, strict=True))), positive | taken


def _assigned(head: Yolo, truths: Truths, net: Size) -> Tensor:
    """A truth goes to the best of all anchors if this head has it, and to the head's others over iou_thresh."""
    fits = shape_iou(truths.boxes[:, :, None, 2:], relative(head.all_anchors, net))
    own = head.anchor_indices.repeat(len(fits) // len(head.anchor_indices))[:, None]
    own_fit = fits.gather(2, own[..., None].expand(-1, fits.shape[1], 1))[..., 0]
    threshold = cast(MaskedTrainOptions, head.spec.train_options).iou_thresh
    return truths.real & ((fits.argmax(-1) == own) | ((own_fit > threshold) & (threshold < 1)))


def _class_weights(head: Yolo, device: torch.device) -> Tensor:
    options, classes = cast(MaskedTrainOptions, head.spec.train_options), head.spec.classes
    counts = [max(1, count) for count in options.counters_per_class]
    most = max(counts, default=1)
    return constant(tuple(min(most / count, options.max_delta) for count in counts) or (1.0,) * classes, device)
