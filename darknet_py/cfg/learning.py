"""The layers' keys that only training reads."""

import math
from dataclasses import dataclass

from .dialects import ALEXEYAB
from .spec import key, names
from .training import TrainingSpec
from .values import flag, integer, list_of, natural, one_of, positive, real


@dataclass(frozen=True, kw_only=True)
class Learning(TrainingSpec):
    """In any layer."""

    passive_keys = names("smooth")
    refused_keys = names("truth dontsave") | names("dont_update burnin_update train_only_bn", ALEXEYAB)

    learning_rate: float = key(real, 1.0)  # a multiplier
    stopbackward: int = key(natural, 0)
    onlyforward: bool = key(flag, False)
    clip: float = key(real, 0.0, fork=ALEXEYAB)


@dataclass(frozen=True, kw_only=True)
class ConvolutionalLearning(Learning):
    passive_keys = Learning.passive_keys | names("dot") | names("angle", ALEXEYAB)
    refused_keys = Learning.refused_keys | names(
        "cbn assisted_excitation grad_centr reverse sway rotate stretch stretch_sway", ALEXEYAB
    )


@dataclass(frozen=True, kw_only=True)
class DropoutLearning(Learning):
    passive_keys = Learning.passive_keys | names("dropblock_size_rel dropblock_size_abs", ALEXEYAB)
    refused_keys = Learning.refused_keys | names("dropblock", ALEXEYAB)


@dataclass(frozen=True, kw_only=True)
class HeadLearning(Learning):
    jitter: float = key(real, 0.2)
    resize: float = key(real, 1.0, fork=ALEXEYAB)
    random: float = key(real, 0.0)
    max_boxes: int = key(positive, lambda above: above.dialect.max_boxes, name="max")


@dataclass(frozen=True, kw_only=True)
class ScaledLearning(HeadLearning):
    coord_scale: float = key(real, 1.0)
    object_scale: float = key(real, 1.0)
    noobject_scale: float = key(real, 1.0)
    class_scale: float = key(real, 1.0)
    rescore: bool = key(flag, False)


@dataclass(frozen=True, kw_only=True)
class DetectionLearning(ScaledLearning):
    passive_keys = Learning.passive_keys | names("reorg")

    forced: bool = key(flag, False)


@dataclass(frozen=True, kw_only=True)
class RegionLearning(ScaledLearning):
    passive_keys = Learning.passive_keys | names("absolute mask_scale log sqrt")
    refused_keys = Learning.refused_keys | names("map background classfix")

    max_boxes: int = key(positive, lambda above: above.dialect.region_max_boxes, name="max")
    thresh: float = key(real, 0.5)
    bias_match: bool = key(flag, False)
    focal_loss: bool = key(flag, False, fork=ALEXEYAB)


@dataclass(frozen=True, kw_only=True)
class YoloLearning(HeadLearning):
    refused_keys = Learning.refused_keys | names("map") | names("iou_thresh_kind embedding_layer", ALEXEYAB)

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
    focal_loss: bool = key(flag, False, fork=ALEXEYAB)
    counters_per_class: tuple[int, ...] = key(list_of(integer), (), fork=ALEXEYAB)
    show_details: bool = key(flag, True, fork=ALEXEYAB)
