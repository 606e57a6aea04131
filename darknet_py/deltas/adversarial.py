"""The heads' deltas in the extra pass of `adversarial_lr`, YOLOv4's self-adversarial training (arXiv:2004.10934).

That pass has no truths, and its delta changes the image and not the weights, so as to hide the objects in it. These are
the `net.adversarial` branches of AlexeyAB's `process_batch` and `forward_gaussian_yolo_layer`.
"""

import torch
from torch import Tensor

from ..ops.boxes import area
from .gaussian_yolo import GaussianYolo
from .tables import Predictions
from .yolov3 import Deltas
from .yolov3_extensions import ExtendedYolo

_DETECTED = 0.25


class AdversarialYolo(ExtendedYolo):
    def background(self) -> Deltas:
        """A box that has found something is pushed to every other class, and away from its place."""
        predicted, (weight, is_detected) = self.predicted, _detections(self.predicted)
        has_found = is_detected.any(-1, keepdim=True)  # (P, cells, 1)
        return Deltas(
            weight * has_found * (0 - predicted.xywh),
            weight * super().background().objectness,
            weight * has_found * (torch.where(is_detected, 0, 1) - predicted.classes),
        )


class AdversarialGaussianYolo(GaussianYolo):
    def background(self) -> Deltas:
        """A box is only pushed away from the classes that it has found."""
        usual, (weight, is_detected) = super().background(), _detections(self.predicted)
        return Deltas(usual.box, weight * usual.objectness, weight * is_detected * (0 - self.predicted.classes))


def _detections(predicted: Predictions) -> tuple[Tensor, Tensor]:
    """Each box's weight, (P, cells, 1), which grows with its size; and the classes it detects, (P, cells, C)."""
    return area(predicted.boxes).sqrt()[..., None], predicted.objectness * predicted.classes > _DETECTED
