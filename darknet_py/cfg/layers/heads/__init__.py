"""The detection heads. `nn/layers/heads` decodes their boxes, and `deltas` trains them."""

from .base import AnchoredHead, Head, HeadTrainOptions
from .detection import Detection, DetectionTrainOptions
from .region import Region, RegionTrainOptions
from .yolo import GaussianTrainOptions, GaussianYolo, MaskedHead, MaskedTrainOptions, Yolo, YoloTrainOptions

__all__ = [
    "AnchoredHead",
    "Detection",
    "DetectionTrainOptions",
    "GaussianTrainOptions",
    "GaussianYolo",
    "Head",
    "HeadTrainOptions",
    "MaskedHead",
    "MaskedTrainOptions",
    "Region",
    "RegionTrainOptions",
    "Yolo",
    "YoloTrainOptions",
]
