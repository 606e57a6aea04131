"""Specs of the keys that only training reads. They are read on demand, so a slip in one does not stop detection."""

import math
from dataclasses import dataclass

from ..errors import DarknetError
from .dialects import ALEXEYAB
from .spec import Spec, key, names
from .values import flag, integer, list_of, natural, one_of, positive, real

POLICIES = ("constant", "step", "steps", "exp", "poly", "sigmoid", "random", "sgdr")


@dataclass(frozen=True, kw_only=True)
class TrainingSpec(Spec):
    refusal = "changes how [{section}] trains, and is not supported. Remove it to train without it."

    def problem(self, text: str, key: str) -> DarknetError:
        return DarknetError(f"{self.section.place(key)}: {text}")


@dataclass(frozen=True, kw_only=True)
class Training(TrainingSpec):
    """In [net]."""

    # Darknet's detector training reads these and does nothing with them, or they only concern its own memory.
    passive_keys = names("inputs notruth random angle aspect min_crop max_crop min_ratio max_ratio center") | names(
        """label_smooth_eps cutmix augment_speed seq_scales sequential_subdivisions contrastive_jit_flip
        contrastive_color use_cuda_graph optimized_memory workspace_size_limit_MB show_receptive_field""",
        ALEXEYAB,
    )
    refused_keys = names("time_steps") | names(
        """loss_scale try_fix_nan attention adversarial_lr track contrastive unsupervised weights_reject_freq
        equidistant_point badlabels_rejection_percentage num_sigmas_reject_badlabels dynamic_minibatch""",
        ALEXEYAB,
    )

    batch: int = key(positive, 1)
    subdivisions: int = key(positive, 1)
    max_batches: int = key(natural, 0)
    learning_rate: float = key(real, 0.001)
    momentum: float = key(real, 0.9)
    decay: float = key(real, 0.0001)
    adam: bool = key(flag, False)
    beta1: float = key(real, 0.9, name="B1")
    beta2: float = key(real, 0.999, name="B2")
    eps: float = key(real, lambda above: above.dialect.adam_epsilon)
    clip: float = key(real, 0.0)
    ema_alpha: float = key(real, 0.0, fork=ALEXEYAB)

    burn_in: int = key(natural, 0)
    power: float = key(real, 4.0)
    policy: str = key(str, "constant")
    step: int = key(positive, 1)
    scale: float = key(real, 1.0)
    steps: tuple[int, ...] = key(list_of(integer), ())
    scales: tuple[float, ...] = key(list_of(real), ())
    gamma: float = key(real, 1.0)
    learning_rate_min: float = key(real, 0.00001, fork=ALEXEYAB)
    sgdr_cycle: int = key(positive, lambda above: max(1, above.max_batches), fork=ALEXEYAB)
    sgdr_mult: int = key(positive, 2, fork=ALEXEYAB)

    hue: float = key(real, 0.0)
    saturation: float = key(real, 1.0)
    exposure: float = key(real, 1.0)
    flip: bool = key(flag, True, fork=ALEXEYAB)
    blur: int = key(natural, 0, fork=ALEXEYAB)
    gaussian_noise: int = key(natural, 0, fork=ALEXEYAB)
    mixup: int = key(natural, 0, fork=ALEXEYAB)
    mosaic: bool = key(flag, False, fork=ALEXEYAB)
    mosaic_bound: bool = key(flag, False, fork=ALEXEYAB)
    resize_step: int = key(positive, 32, fork=ALEXEYAB)
    max_chart_loss: float = key(real, 0.0, fork=ALEXEYAB)

    @property
    def minibatch(self) -> int:
        """The images that batch norm sees at once."""
        return self.batch // self.subdivisions

    @property
    def images(self) -> int:
        """In one update. Like Darknet, it drops what the subdivisions leave over."""
        return self.minibatch * self.subdivisions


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
