"""The layers' keys that only training reads."""

import math
from dataclasses import dataclass

from .dialects import ALEXEYAB, PJREDDIE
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
    passive_keys = names("dot") | names("angle", ALEXEYAB)
    refused_keys = (
        Learning.refused_keys
        | names("smooth")
        | names("cbn assisted_excitation grad_centr reverse sway rotate stretch stretch_sway", ALEXEYAB)
    )


@dataclass(frozen=True, kw_only=True)
class DropoutLearning(Learning):
    dropblock: bool = key(flag, False, fork=ALEXEYAB)
    dropblock_size_rel: float = key(real, 0.0, fork=ALEXEYAB)
    dropblock_size_abs: int = key(natural, lambda above: 0 if above.dropblock_size_rel else 7, fork=ALEXEYAB)


@dataclass(frozen=True, kw_only=True)
class CropLearning(Learning):
    flip: bool = key(flag, False)
    angle: float = key(real, 0.0)
    saturation: float = key(real, 1.0)
    exposure: float = key(real, 1.0)
    shift: float = key(real, 0.0)


@dataclass(frozen=True, kw_only=True)
class SoftmaxLearning(Learning):
    noloss: bool = key(flag, False)


@dataclass(frozen=True, kw_only=True)
class CostLearning(Learning):
    passive_keys = names("ratio noobj")
    refused_keys = Learning.refused_keys | names("thresh")

    kind: str = key(one_of(("sse", "masked", "smooth", "L1")), "sse", name="type")
    scale: float = key(real, 1.0)
    smooth: float = key(real, 0.0, fork=PJREDDIE)  # the share of the truth that is spread over all outputs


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
    refused_keys = Learning.refused_keys | names("background classfix")

    max_boxes: int = key(positive, lambda above: above.dialect.region_max_boxes, name="max")
    map_file: str = key(str, "", name="map")
    thresh: float = key(real, 0.5)
    bias_match: bool = key(flag, False)
    focal_loss: bool = key(flag, False, fork=ALEXEYAB)


@dataclass(frozen=True, kw_only=True)
class MaskedLearning(HeadLearning):
    refused_keys = Learning.refused_keys | names("iou_thresh_kind embedding_layer", ALEXEYAB)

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


@dataclass(frozen=True, kw_only=True)
class YoloLearning(MaskedLearning):
    focal_loss: bool = key(flag, False, fork=ALEXEYAB)
    show_details: bool = key(flag, True, fork=ALEXEYAB)


@dataclass(frozen=True, kw_only=True)
class GaussianLearning(MaskedLearning):
    uc_normalizer: float = key(real, 1.0)
