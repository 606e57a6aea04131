"""[Gaussian_yolo]: each of x, y, w and h is the mean of a Gaussian, and the net also predicts its spread.

Choi et al. 2019, "Gaussian YOLOv3", arXiv:1904.04620; `forward_gaussian_yolo_layer` in AlexeyAB's
gaussian_yolo_layer.c. The box delta raises the likelihood of the truth. The rest is [yolo]'s, but for a few details.
"""

import math
from typing import cast

import torch
from torch import Tensor

from ..cfg.layers.heads import GaussianTrainOptions
from ..ops.boxes import giou, iou
from .collisions import Collisions
from .tables import Predictions, Truths
from .yolov3 import Deltas
from .yolov3_extensions import ExtendedYolo

_SPREAD_FLOOR = 0.3


class GaussianYolo(ExtendedYolo):
    def box_delta(self, predicted: Predictions, truths: Truths) -> Tensor:
        """(..., 8): for x, y, w and h, and then for their spreads. `delta_gaussian_yolo_box`."""
        options, size_weight = cast(GaussianTrainOptions, self.options), self.size_weight(truths)
        by_mean, by_spread = _likelihood_ascent(self.box_target(truths) - predicted.xywh, predicted.rows[..., -4:])
        means = size_weight * by_mean if options.iou_loss == "mse" else self.iou_delta(predicted, truths)
        weight = options.iou_normalizer * self.rarity(truths)
        return self.limited(torch.cat([weight * means, options.uc_normalizer * size_weight * by_spread], -1))

    def smoothed(self, background: Deltas) -> Deltas:
        """The target is the IoU squared, and the box learns the class of its nearest truth too."""
        ignored, residual = self.ignored(), self.best_match[0][..., None].square() - self.predicted.objectness
        classes = ignored * self.class_delta(self.predicted, self.nearest_truths())
        return Deltas(background.box, torch.where(ignored, residual, background.objectness), classes)

    def resolve_objectness(self, collisions: Collisions, positive: Tensor, before: Tensor) -> Tensor:
        return collisions.last(positive)

    def join(self, deltas: Deltas) -> Tensor:
        """The box delta is always divided by the classes that claim it. In the head's rows, the spreads come last."""
        box = deltas.box / (deltas.classes > 0).sum(-1, keepdim=True).clamp(min=1)
        return torch.cat([box[..., :4], deltas.objectness, deltas.classes, box[..., 4:]], -1)  # (P, cells, E + 4)

    def cost(self, delta: Tensor, responsible: Predictions, assigned: Tensor) -> Tensor:
        return delta.square().sum()

    def reported_iou(self, boxes: Tensor, true_boxes: Tensor) -> Tensor:
        return (iou if self.options.iou_loss == "mse" else giou)(boxes, true_boxes)


def _likelihood_ascent(residual: Tensor, spread: Tensor) -> tuple[Tensor, Tensor]:
    """The slopes of the log-likelihood, by the mean and by the spread. They fade where the truth is far out."""
    distance = residual / spread
    density = (-distance.square() / 2).exp() / (math.sqrt(2 * math.pi) * (spread + _SPREAD_FLOOR))
    fade = density / (density + 1e-9) / 2
    return fade * distance / spread, fade * (distance.square() / spread - 1 / (spread + _SPREAD_FLOOR))
