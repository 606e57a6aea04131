"""[yolo] and [Gaussian_yolo], the heads of YOLOv3 and its successors."""

import math
from collections.abc import Sequence
from typing import ClassVar

from ...dialects import ALEXEYAB
from ...spec import key, names, spec
from ...values import flag, integer, list_of, natural, one_of, real
from ..base import Layer, Shape, TrainOptions
from .base import MAX_ANCHORS, AnchoredHead, HeadTrainOptions


@spec
class MaskedTrainOptions(HeadTrainOptions):
    """`deltas/yolov3.py` and `deltas/yolov3_extensions.py` explain each key where they use it."""

    refused_keys = TrainOptions.refused_keys | names("iou_thresh_kind embedding_layer", ALEXEYAB)

    map_file: str = key(str, "", name="map")
    ignore_thresh: float = key(real, 0.5)
    truth_thresh: float = key(real, 1.0)
    iou_thresh: float = key(real, 1.0, fork=ALEXEYAB)
    iou_loss: str = key(one_of(("mse", "iou", "giou", "diou", "ciou")), "mse", fork=ALEXEYAB)
    iou_normalizer: float = key(real, lambda above: above.dialect.iou_normalizer, fork=ALEXEYAB)
    obj_normalizer: float = key(real, 1.0, fork=ALEXEYAB)
    cls_normalizer: float = key(real, 1.0, fork=ALEXEYAB)
    delta_normalizer: float = key(real, 1.0, fork=ALEXEYAB)
    max_delta: float = key(real, math.inf, fork=ALEXEYAB)
    objectness_smooth: bool = key(flag, False, fork=ALEXEYAB)
    label_smooth_eps: float = key(real, 0.0, fork=ALEXEYAB)
    counters_per_class: tuple[int, ...] = key(list_of(integer), (), fork=ALEXEYAB)


@spec
class YoloTrainOptions(MaskedTrainOptions):
    focal_loss: bool = key(flag, False, fork=ALEXEYAB)
    show_details: bool = key(flag, True, fork=ALEXEYAB)


@spec
class GaussianTrainOptions(MaskedTrainOptions):
    uc_normalizer: float = key(real, 1.0)


@spec
class MaskedHead(AnchoredHead):
    """A net has several. They list the same anchors, in pixels of the input, and `mask` picks each head's own."""

    mask: tuple[int, ...] = key(list_of(natural), ())
    scale_x_y: float = key(real, 1.0, fork=ALEXEYAB)
    nms_kind: str = key(one_of(("default", "greedynms", "diounms")), "default", fork=ALEXEYAB)
    beta_nms: float = key(real, 0.6, fork=ALEXEYAB)

    @property
    def anchor_indices(self) -> Sequence[int]:
        return self.mask or range(self.num)

    @property
    def boxes_per_cell(self) -> int:
        return len(self.anchor_indices)

    @property
    def nms_distance_power(self) -> float | None:
        # Despite its name, greedynms is diounms with a fixed exponent.
        return {"default": None, "greedynms": 0.6, "diounms": self.beta_nms}[self.nms_kind]

    def infer_shape(self) -> Shape:
        if self.mask and max(self.mask) >= max(self.num, min(len(self.anchors) // 2, MAX_ANCHORS)):
            raise self.problem(
                f"mask names anchor {max(self.mask)}, counting from 0, but num={self.num}. "
                "Set num to the number of anchor pairs, or correct the mask.",
                "mask",
            )
        return super().infer_shape()


@spec
class Yolo(MaskedHead):
    section_names = ("yolo",)
    training_spec = YoloTrainOptions
    passive_keys = names("track_history_size sim_thresh dets_for_track dets_for_show track_ciou_norm", ALEXEYAB)
    passive_keys |= names("thresh nms_threshold")  # OpenCV's

    new_coords: bool = key(flag, False, fork=ALEXEYAB)


@spec
class GaussianYolo(MaskedHead):
    """Each of x, y, w and h is followed by its uncertainty."""

    section_names = ("Gaussian_yolo",)
    fork = ALEXEYAB
    training_spec = GaussianTrainOptions
    refused_keys = Layer.refused_keys | names("yolo_point")
    box_entries = 9
    new_coords: ClassVar[bool] = False
