"""The augmentation keys' impossible values."""

from collections.abc import Iterator
from typing import cast

from ..cfg.graph import Graph
from ..cfg.layers.heads import HeadTrainOptions
from ..cfg.training import Mixing, TrainingSpec
from ..errors import DarknetError


def augmentation_problems(graph: Graph) -> Iterator[DarknetError]:
    options = graph.training
    factors: list[tuple[TrainingSpec, str]] = [(options, "saturation"), (options, "exposure")]
    if options.mixup > max(Mixing):
        yield options.problem("write mixup=0 or mixup=1, or use cutmix=1 and mosaic=1.", "mixup")
    if graph.heads:
        head = cast(HeadTrainOptions, graph.heads[-1].train_options)
        factors.append((head, "resize"))
        if not 0 <= head.jitter < 1:
            yield head.problem("write a jitter from 0 to under 1.", "jitter")
    else:
        yield from _cropping_problems(graph)
    for spec, name in factors:
        if getattr(spec, name) <= 0:
            yield spec.problem(f"{name} is a factor. Write 1 to turn it off.", name)


def _cropping_problems(graph: Graph) -> Iterator[DarknetError]:
    options = graph.training
    for name in ("aspect", "min_ratio", "max_ratio"):
        if getattr(options, name) < 0:
            yield options.problem(f"{name} is a factor, and cannot be negative.", name)
    if not 0 <= options.label_smooth_eps < 1:
        yield options.problem("write a label_smooth_eps from 0 to under 1.", "label_smooth_eps")
    for name in ("mixup", "cutmix", "mosaic", "label_smooth_eps") if graph.tree else ():
        if getattr(options, name):
            yield options.problem(f"Darknet garbles a class tree's truths with {name}. Remove it.", name)
