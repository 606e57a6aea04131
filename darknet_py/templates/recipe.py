"""How long and how to train a new project: quickly from trained weights, or else as Darknet's authors advise.

Both are written in keys that both Darknets read.
"""

import math
from collections.abc import Iterator
from typing import cast

from ..cfg.dialects import ALEXEYAB
from ..cfg.graph import Graph
from ..cfg.layers.heads import HeadTrainOptions, YoloTrainOptions
from ..cfg.net import Training
from .editing import Edit

# For fine-tuning. docs/performance.md has the experiments.
_USUAL_PHOTOS = 300  # for a project that has none yet
_LEAST_EPOCHS, _LEAST_IMAGES_PER_CLASS = 10, 500
_BATCHES, _MOST_ITERATIONS = (8, 16, 32, 64), 5000
_LEAST_RATE, _MOST_RATE = 0.0005, 0.002
_MOST_JITTER, _MOST_RESIZE = 0.1, 1.1  # training/budget.py raises both for a longer run
_FEW_CLASSES, _ANCHOR_FIT = 5, 0.3
_PHOTOS_TO_THAW = 3000

# AlexeyAB's rule of thumb for the length of training.
_ITERATIONS_PER_CLASS, _LEAST_ITERATIONS = 2000, 6000
_WARM_UP = 1000  # older cfgs spell their burn-in as steps before this
_BATCH = 64
_VALUES_AT_ONCE = 200_000_000  # in all layers' outputs for a minibatch, which then trains in a few GB


def images_to_draw(photos: int, classes: int) -> int:
    """In the whole run: 134 epochs of 20 photos, 35 of 300, and 10 of 20,000."""
    return max(round(600 * math.sqrt(photos)), _LEAST_EPOCHS * photos, _LEAST_IMAGES_PER_CLASS * classes)


def schedule_keys(graph: Graph, iterations: int, batch: int, classes: int) -> dict[str, object]:
    """Adam, with a rate that rises and falls in straight lines. The slow end lets batch norm's statistics catch up."""
    # One class is mostly found by what the net knows, which a high rate undoes. Many take learning to tell apart.
    rate = min(_LEAST_RATE * math.sqrt(max(1, classes * batch / _BATCHES[0])), _MOST_RATE)
    keys: dict[str, object] = {
        "max_batches": iterations,
        "adam": 1,
        "learning_rate": f"{rate:.2g}",
        "decay": 0,  # Darknet's Adam would shrink weights that get no gradient at the full rate
        "burn_in": iterations // 15,
        "policy": "poly",
        "power": 1,
    }
    return keys | ({"loss_scale": 1} if graph.training.loss_scale != 1 else {})  # with Adam, it only slows learning


def mild_augmentation(graph: Graph) -> Iterator[Edit]:
    """A short run cannot learn each object at every size and proportion, and does better if it does not try."""
    for head in graph.heads:
        options = cast(HeadTrainOptions, head.train_options)
        yield Edit(head, "jitter", min(options.jitter, _MOST_JITTER))
        yield Edit(head, "resize", min(options.resize, _MOST_RESIZE) if options.resize > 1 else None)
        yield Edit(head, "random", None)


def for_fine_tuning(graph: Graph, photos: int, classes: int, iterations: int | None) -> Iterator[Edit]:
    """`classes` counts those that have boxes."""
    images = images_to_draw(photos or _USUAL_PHOTOS, classes)
    batch = next((size for size in _BATCHES if images / size <= _MOST_ITERATIONS), _BATCHES[-1])
    yield from for_batches(graph, batch)
    keys = schedule_keys(graph, iterations or 10 * math.ceil(images / batch / 10), batch, classes)
    yield from (Edit(graph.net, key, value) for key, value in keys.items())
    yield from (Edit(graph.net, key, None) for key in ("steps", "scales", "ema_alpha"))
    yield from mild_augmentation(graph)
    for head in graph.heads:
        # Every anchor that fits a box learns it, and not only the best. That slows telling many classes apart.
        if classes <= _FEW_CLASSES and graph.dialect is ALEXEYAB and isinstance(head.train_options, YoloTrainOptions):
            yield Edit(head, "iou_thresh", min(head.train_options.iou_thresh, _ANCHOR_FIT))
    # The first layers see edges and textures, which a few photos cannot improve on. They take much of the time.
    stride = 16 if classes == 1 else 8
    stop = next((layer for layer in graph.layers if layer.shape.width * stride <= graph.input.width), None)
    if stop and photos < _PHOTOS_TO_THAW and stop.index < graph.heads[0].index - 1:
        yield Edit(stop, "stopbackward", 1)


def for_long_training(graph: Graph, photos: int, classes: int, iterations: int | None) -> Iterator[Edit]:
    options, iterations = graph.training, iterations or max(_LEAST_ITERATIONS, _ITERATIONS_PER_CLASS * classes, photos)
    yield from for_batches(graph)
    yield Edit(graph.net, "max_batches", iterations)
    if options.burn_in > iterations // 6:
        yield Edit(graph.net, "burn_in", iterations // 6)
    if options.policy in ("steps", "constant"):
        drops = [(iterations * 8 // 10, 0.1), (iterations * 9 // 10, 0.1)]
        steps, scales = zip(*_warm_up(options, iterations), *drops, strict=True)
        yield Edit(graph.net, "policy", "steps")
        yield Edit(graph.net, "steps", ",".join(map(str, steps)))
        yield Edit(graph.net, "scales", ",".join(f"{scale:g}" for scale in scales))


def _warm_up(options: Training, iterations: int) -> list[tuple[int, float]]:
    """The steps up to the last early one that raises the rate, sooner if the run is short."""
    steps = list(zip(options.steps, options.scales, strict=False)) if options.policy == "steps" else []
    while steps and not (steps[-1][0] <= _WARM_UP and steps[-1][1] > 1):
        steps.pop()
    return [(step * min(iterations, _LEAST_ITERATIONS) // _LEAST_ITERATIONS, scale) for step, scale in steps]


def for_batches(graph: Graph, batch: int | None = None) -> Iterator[Edit]:
    options = graph.training
    batch = batch or (options.batch if options.batch > 1 else _BATCH)
    room = _VALUES_AT_ONCE // sum(layer.shape.size for layer in graph.layers)
    at_once = max(2, min(room, options.minibatch if options.minibatch > 1 and batch == options.batch else batch))
    yield Edit(graph.net, "batch", batch)
    yield Edit(graph.net, "subdivisions", batch // max(size for size in range(1, at_once + 1) if batch % size == 0))
