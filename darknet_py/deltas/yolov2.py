"""[region]: YOLOv2's deltas."""

from typing import cast

import torch
from torch import Tensor

from ..cfg.layers.heads import RegionTrainOptions
from ..nn.layers.heads import Region, Size, grid_of, relative
from ..ops.boxes import area, iou, shape_iou
from .common import Collisions, Delta, Statistics, Truths, focal_factor, pick

PRIOR_UNTIL_SEEN = 12800
_PRIOR_SCALE = 0.01


def region_delta(head: Region, x: Tensor, truth_rows: Tensor, net: Size, seen: int) -> Delta:
    spec, dialect, options = head.spec, head.spec.dialect, cast(RegionTrainOptions, head.spec.train_options)
    rows = head.activate(head.rows(x))
    grid = grid_of(rows)
    truths = Truths.on_grid(truth_rows, spec.classes, grid)
    outputs, boxes = rows.flatten(1, 3), head.all_boxes(rows, net).flatten(1, 3)

    delta = torch.zeros_like(outputs)
    ignored = truths.best_overlap(boxes)[0] > options.thresh
    delta[..., 4] = torch.where(ignored, 0, -options.noobject_scale * outputs[..., 4])
    if seen < PRIOR_UNTIL_SEEN:  # every box is drawn to its cell's centre and its anchor
        delta[..., :2] = _PRIOR_SCALE * (0.5 - outputs[..., :2])
        delta[..., 2:4] = -_PRIOR_SCALE * outputs[..., 2:4]

    anchors = relative(head.anchors, grid)
    in_cell = pick(boxes.view(len(x), -1, spec.num * 4), truths.cell).unflatten(2, (spec.num, 4))
    chosen = shape_iou(anchors if options.bias_match else in_cell[..., 2:], truths.boxes[:, :, None, 2:]).argmax(-1)
    hits = Collisions(truths.cell * spec.num + chosen, truths.real)
    at_hits, overlap = pick(outputs, hits.slots), iou(pick(boxes, hits.slots), truths.boxes)

    target = torch.cat([truths.in_cell, (truths.boxes[..., 2:] / anchors[chosen]).log()], -1)
    weight = 2 - area(truths.boxes)[..., None] if dialect.region_area_weight else 1
    box = options.coord_scale * weight * (target - at_hits[..., :4])
    objectness = options.object_scale * ((overlap[..., None] if options.rescore else 1) - at_hits[..., 4:5])
    classes = options.class_scale * _class_delta(head, at_hits[..., 5:], truths.one_hot, hits)
    delta = hits.write(delta, hits.last(torch.cat([box, objectness, classes], -1)))

    cost = delta.square().sum()
    for squashed in (slice(0, 2), slice(4, 5)):
        delta[..., squashed] *= outputs[..., squashed] * (1 - outputs[..., squashed])
    if dialect.region_cost_has_slope:
        cost = delta.square().sum()
    statistics = Statistics.of(truths.real, overlap, at_hits, truths.one_hot, outputs[..., 4])
    return Delta(head.unrows(delta.reshape(rows.shape)), cost, statistics)


def _class_delta(head: Region, probabilities: Tensor, one_hot: Tensor, hits: Collisions) -> Tensor:
    if head.tree:
        # Each group of siblings follows the last truth that passes through it. Its turn stands above the lowest bit.
        on_path = head.tree.on_path(one_hot.argmax(-1))
        turn = torch.arange(1, one_hot.shape[1] + 1, device=one_hot.device)[:, None]
        latest = hits.largest(2 * turn * head.tree.over_siblings(on_path, "sum") + on_path)
        return (latest > 0) * (latest % 2 - probabilities)
    multi_label = head.spec.dialect.region_multi_label and not head.spec.softmax
    delta = (hits.any(one_hot).to(one_hot.dtype) if multi_label else one_hot) - probabilities
    is_focal = cast(RegionTrainOptions, head.spec.train_options).focal_loss
    return delta * focal_factor(probabilities, one_hot) if is_focal else delta
