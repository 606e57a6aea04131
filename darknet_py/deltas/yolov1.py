"""[detection]: the delta of YOLOv1.

Redmon et al. 2015, "You Only Look Once", arXiv:1506.02640, equation 3; `forward_detection_layer` in detection_layer.c.

The paper's loss is a sum of five squared errors, and each gives a delta of the form scale × (target - prediction).
Darknet departs from the paper in these ways:

- The derivative's factor of 2 is left out, which amounts to half the learning rate.
- The paper weights two of the terms (λcoord = 5, λnoobj = 0.5). Darknet has a scale for each.
- The net predicts √w and √h only with sqrt=1, and confidence aims at the IoU only with rescore=1. yolov1.cfg sets both.
- If no box of the cell touches the truth, the nearest is responsible. `forced` and `random` are two more rules.
- With softmax=1, the class delta still goes to the raw scores, as if the loss were cross-entropy.
- The loss that it prints is the sum of the squared deltas, so the scales enter it squared.
- On a GPU, the [connected] layer before the head clamps the delta to ±1. See `backward.py`.
"""

from typing import cast

import torch
from torch import Tensor

from ..cfg.layers.heads import DetectionTrainOptions
from ..nn.layers.heads import Detection, HeightWidth
from ..ops.boxes import area, iou
from .tables import HeadDelta, Predictions, Statistics, Truths

RANDOM_UNTIL_SEEN = 64000  # images
_SMALL_AREA = 0.1


def detection_delta(head: Detection, x: Tensor, labels: Tensor, net: HeightWidth, seen: int) -> HeadDelta:
    spec, options = head.spec, cast(DetectionTrainOptions, head.spec.train_options)
    rows = head.activate(head.rows(x)).flatten(1, 2)  # (N, cells, A, E)
    xy, wh, confidence = rows[..., :2], rows[..., 2:4], rows[..., 4:5]
    classes = rows[:, :, 0, 5:]  # (N, cells, C): the boxes of a cell share them
    truths = _one_truth_per_cell(Truths.on_grid(labels, spec.classes, (spec.side, spec.side)), spec.side**2)
    true_xy, true_wh = truths.in_cell[:, :, None], truths.boxes[:, :, None, 2:]  # (N, cells, 1, 2)

    # A box and its truth lie in the same cell, so both centres can be measured from that cell's corner.
    boxes = torch.cat([xy / spec.side, wh.square() if spec.sqrt else wh], -1)  # (N, cells, A, 4)
    true_boxes = torch.cat([true_xy / spec.side, true_wh], -1)  # (N, cells, 1, 4)
    ious = iou(boxes, true_boxes)  # (N, cells, A)

    # The paper's two indicators: "the cell holds an object", and "this box of the cell is responsible for it".
    has_object = truths.is_real[..., None]  # (N, cells, 1)
    chosen = _choose_box(boxes, true_boxes, ious, options, seen)[..., None]  # (N, cells, 1)
    responsible = (has_object & (chosen == torch.arange(spec.num, device=x.device)))[..., None]  # (N, cells, A, 1)

    # The five terms, in the paper's order.
    target_wh = true_wh.sqrt() if spec.sqrt else true_wh
    target_confidence = ious[..., None] if options.rescore else 1
    centre_term = responsible * options.coord_scale * (true_xy - xy)
    size_term = responsible * options.coord_scale * (target_wh - wh)
    object_term = responsible * options.object_scale * (target_confidence - confidence)
    no_object_term = ~responsible * options.noobject_scale * (0 - confidence)
    class_term = has_object * options.class_scale * (truths.one_hot - classes)

    # The head's input is flat: all classes, then all confidences, then all boxes.
    parts = (class_term, object_term + no_object_term, torch.cat([centre_term, size_term], -1))
    delta = torch.cat([part.flatten(1) for part in parts], 1)  # (N, cells × (C + 5 A))
    predicted = Predictions(rows, boxes, spec.classes)
    statistics = Statistics.of(responsible[..., 0], ious, predicted, truths.one_hot[:, :, None], predicted)
    return HeadDelta(delta.view(x.shape), delta.square().sum(), statistics)


def _one_truth_per_cell(truths: Truths, cell_count: int) -> Truths:
    """From (N, T) to (N, cells). A cell learns one object, the first in it (`fill_truth_region` in data.c)."""
    cells = torch.arange(cell_count, device=truths.cell.device)[:, None]  # (cells, 1)
    lies_in_cell = (truths.cell[:, None] == cells) & truths.is_real[:, None]  # (N, cells, T)
    has_object, first = lies_in_cell.max(-1)  # (N, cells)
    return truths.at(first)._replace(is_real=has_object)


def _choose_box(boxes: Tensor, true_boxes: Tensor, ious: Tensor, options: DetectionTrainOptions, seen: int) -> Tensor:
    """Which of its A boxes each cell would make responsible: (N, cells)."""
    box_count = ious.shape[-1]
    if options.random and seen < RANDOM_UNTIL_SEEN:
        return torch.randint(box_count, ious.shape[:2], device=ious.device)
    if options.forced:  # box 0 takes the large objects, and box 1 the small ones
        return (area(true_boxes)[..., 0] < _SMALL_AREA).long().clamp(max=box_count - 1)
    nearest = (boxes - true_boxes).square().sum(-1).argmin(-1)
    return torch.where(ious.amax(-1) > 0, ious.argmax(-1), nearest)
