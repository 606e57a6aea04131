"""[yolo]: the delta of YOLOv3, in four steps: assignment, box, objectness and class.

Redmon and Farhadi 2018, "YOLOv3", arXiv:1804.02767, sections 2.1 and 2.2; `forward_yolo_layer` in yolo_layer.c.

Every delta is target - prediction. For w and h, that is the negative gradient of a squared error. The other entries
have passed through a sigmoid, and for those it is the negative gradient of binary cross-entropy by the sigmoid's input.

This file is the paper's YOLOv3. Each later addition overrides one of its steps, in `yolov3_extensions.py`.
"""

from functools import cached_property
from typing import NamedTuple, cast

import torch
from torch import Tensor

from ..cfg.layers.heads import MaskedTrainOptions
from ..nn.layers.heads import HeightWidth, Yolo, relative
from ..ops.boxes import area, iou, shape_iou
from .collisions import Collisions
from .tables import HeadDelta, Predictions, Statistics, Truths


class Deltas(NamedTuple):
    """The deltas of some boxes, in their three parts."""

    box: Tensor  # (..., 4): x, y, w, h
    objectness: Tensor  # (..., 1)
    classes: Tensor  # (..., C)


class Yolov3:
    """The delta of one head for one batch.

    A head has A anchors, and predicts one box with each of them in every cell. We call the boxes of one anchor in one
    image a *plane*. The P = N × A planes do not depend on each other, so they form the first axis of every tensor.
    """

    def __init__(self, head: Yolo, x: Tensor, labels: Tensor, net: HeightWidth) -> None:
        self.head, self.spec, self.net = head, head.spec, net
        self.options = cast(MaskedTrainOptions, head.spec.train_options)
        self.image_count, self.grid = len(x), (x.shape[2], x.shape[3])
        rows = head.activate(head.rows(x))  # (N, H, W, A, E)
        self.predicted = Predictions(_to_planes(rows), _to_planes(head.all_boxes(rows, net)), self.spec.classes)
        labels = labels.repeat_interleave(self.spec.boxes_per_cell, 0)  # (P, T, 5): each plane has its image's truths
        self.truths = Truths.on_grid(labels, self.spec.classes, self.grid)
        self.anchors = relative(head.anchors, net).repeat(len(x), 1)[:, None]  # (P, 1, 2)

    def delta(self) -> HeadDelta:
        truths = self.truths
        assigned = self.assignment()  # (P, T)
        responsible = self.predicted.at(truths.cell)  # (P, T, ...): the box in each truth's cell
        positives = Deltas(
            self.box_delta(responsible, truths),
            self.objectness_delta(responsible, truths),
            self.class_delta(responsible, truths),
        )
        background = self.background()  # (P, cells, ...)

        collisions = Collisions(truths.cell, assigned)
        positives = self.resolve_collisions(collisions, positives, responsible, background)
        delta = self.join(Deltas(*map(collisions.write, background, positives)))  # (P, cells, E)

        ious = self.reported_iou(responsible.boxes, truths.boxes)
        statistics = Statistics.of(assigned, ious, responsible, truths.one_hot, self.predicted)
        return HeadDelta(self.to_input(delta), self.cost(delta, responsible, assigned), statistics)

    # Step 1: assignment

    def assignment(self) -> Tensor:
        """(P, T): whether this plane is responsible for this truth.

        A truth goes to the one anchor, among those of *all* heads, whose shape is most like its own. So each head
        learns the objects that its `mask` suits. What the net predicts plays no part.
        """
        all_anchors = relative(self.head.all_anchors, self.net)  # (num, 2)
        best_anchor = shape_iou(self.truths.boxes[:, :, None, 2:], all_anchors).argmax(-1)  # (P, T)
        own_anchor = self.head.anchor_indices.repeat(self.image_count)[:, None]  # (P, 1)
        return self.truths.is_real & (best_anchor == own_anchor)

    # Step 2: box

    def box_delta(self, predicted: Predictions, truths: Truths) -> Tensor:
        """`delta_yolo_box`."""
        return self.size_weight(truths) * (self.box_target(truths) - predicted.xywh)

    def box_target(self, truths: Truths) -> Tensor:
        """The outputs that would decode to exactly the truth: its place in the cell, and log(size / anchor)."""
        return torch.cat([truths.in_cell, (truths.boxes[..., 2:] / self.anchors).log()], -1)  # (..., 4)

    def size_weight(self, truths: Truths) -> Tensor:
        """2 for a tiny object, down to 1 for one that fills the image. This is not in the paper."""
        return 2 - area(truths.boxes)[..., None]

    # Step 3: objectness

    def objectness_delta(self, predicted: Predictions, truths: Truths) -> Tensor:
        """A responsible box should say 1."""
        return 1 - predicted.objectness

    def background(self) -> Deltas:
        """Any other box should say 0, unless it is ignored. It learns nothing about its place or its class."""
        objectness = torch.where(self.ignored(), 0, 0 - self.predicted.objectness)
        box = objectness.new_zeros(*objectness.shape[:2], self.spec.box_entries - 1)
        return Deltas(box, objectness, torch.zeros_like(self.predicted.classes))

    def ignored(self) -> Tensor:
        """(P, cells, 1). A box that fits some truth well is not punished just because another box is responsible."""
        best_iou, _ = self.best_match
        return best_iou[..., None] > self.options.ignore_thresh

    @cached_property
    def best_match(self) -> tuple[Tensor, Tensor]:
        return self.truths.best_match(self.predicted.boxes)

    # Step 4: class

    def class_delta(self, predicted: Predictions, truths: Truths) -> Tensor:
        """Each class is a yes-or-no question of its own: there is no softmax. `delta_yolo_class`."""
        return truths.one_hot - predicted.classes

    # Truths that were assigned to the same box

    def resolve_collisions(
        self, collisions: Collisions, positives: Deltas, responsible: Predictions, background: Deltas
    ) -> Deltas:
        """The box learns the place of the last of them, and the classes of all."""
        classes = collisions.any(self.truths.one_hot) - responsible.classes
        return Deltas(collisions.last(positives.box), collisions.last(positives.objectness), classes)

    # The result

    def join(self, deltas: Deltas) -> Tensor:
        return torch.cat(deltas, -1)  # (P, cells, E)

    def to_input(self, delta: Tensor) -> Tensor:
        rows = delta.reshape(self.image_count, -1, *self.grid, delta.shape[-1])  # (N, A, H, W, E)
        return self.head.to_channels(rows.movedim(1, 3))  # (N, A × E, H, W)

    def cost(self, delta: Tensor, responsible: Predictions, assigned: Tensor) -> Tensor:
        return delta.square().sum()

    def reported_iou(self, boxes: Tensor, true_boxes: Tensor) -> Tensor:
        return iou(boxes, true_boxes)


def _to_planes(rows: Tensor) -> Tensor:
    by_anchor = rows.movedim(3, 1)  # (N, H, W, A, E) to (N, A, H, W, E)
    return by_anchor.flatten(2, 3).flatten(0, 1)  # (P, cells, E)
