"""The [net] section."""

from dataclasses import dataclass

from .dialects import ALEXEYAB
from .spec import Spec, key, names
from .values import flag, integer, list_of, natural, positive, real


@dataclass(frozen=True, kw_only=True)
class Training(Spec):
    """The schedule in [net]. It is read apart, so that a slip in it does not stop detection."""

    batch: int = key(positive, 1)
    subdivisions: int = key(positive, 1)
    max_batches: int = key(natural, 0)
    learning_rate: float = key(real, 0.001)
    momentum: float = key(real, 0.9)
    decay: float = key(real, 0.0001)
    burn_in: int = key(natural, 0)
    policy: str = key(str, "constant")
    steps: tuple[int, ...] = key(list_of(integer), ())
    scales: tuple[float, ...] = key(list_of(real), ())


@dataclass(frozen=True, kw_only=True)
class Net(Spec):
    section_names = ("net", "network")
    passive_keys = (
        Training.known_keys()
        | names("power step scale gamma adam B1 B2 eps time_steps inputs notruth random clip")
        | names("angle aspect saturation exposure hue min_crop max_crop min_ratio max_ratio center")
        | names(
            """learning_rate_min sgdr_cycle sgdr_mult seq_scales ema_alpha loss_scale try_fix_nan label_smooth_eps
            flip blur gaussian_noise mixup cutmix mosaic mosaic_bound resize_step attention adversarial_lr
            track augment_speed sequential_subdivisions contrastive contrastive_jit_flip contrastive_color unsupervised
            weights_reject_freq equidistant_point badlabels_rejection_percentage num_sigmas_reject_badlabels
            use_cuda_graph dynamic_minibatch optimized_memory workspace_size_limit_MB max_chart_loss
            show_receptive_field""",
            ALEXEYAB,
        )
    )

    width: int = key(positive)
    height: int = key(positive)
    channels: int = key(positive)
    letter_box: bool = key(flag, lambda above: above.dialect.letterbox, fork=ALEXEYAB)
