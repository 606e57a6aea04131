"""`darknet_py.slim`: prune, fine-tune, compare, and write ordinary Darknet files.

`SlimConfig` has its options, and `Slimmed` is what it returns and prints.
"""

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from tqdm import tqdm

from ..backends.select import choose_device
from ..cfg.graph import Graph, read_graph
from ..cfg.header import Header
from ..cfg.layers.heads import Detection, DetectionTrainOptions, Region
from ..data.datafile import ClassChoice, read_data_file
from ..deltas.yolov1 import RANDOM_UNTIL_SEEN
from ..deltas.yolov2 import PRIOR_UNTIL_SEEN
from ..errors import DarknetError, DarknetWarning
from ..io.images import to_pixels
from ..nn.network import Network
from ..templates import recipe
from ..templates.editing import Edit, edited
from ..training.api import train
from ..training.config import TrainConfig
from ..training.dataset import TrainingSet, read_training_images
from ..training.history import Record
from ..training.host import seeded_torch, using_threads
from ..training.validation import read_validation
from ..utils.arrays import Pixels
from ..utils.files import StrPath, writing
from ..weights import read_valid_weights
from .cutting import edits_to_match
from .pruning import prune
from .stopwatch import Stopwatch
from .workspace import Workspace

_MOST_LOSS = 0.01
_MOST_RATE = 0.004
# Every layer that lost channels has to learn, and has to start from what is left of it.
_FREEZING_KEYS = ("stopbackward", "onlyforward", "dont_update", "burnin_update", "train_only_bn")
_RESETTING_KEYS = ("dontload", "dontloadscales")


class Figures(NamedTuple):
    milliseconds: float  # from a frame to its boxes or classes
    megabytes: float  # of the weights
    gflops: float
    score: float  # mAP@0.5, or a classifier's top-1 accuracy


@dataclass(frozen=True)
class Slimmed:
    cfg: Path
    weights: Path
    before: Figures
    after: Figures
    score_name: str
    wanted_speedup: float

    @property
    def speedup(self) -> float:
        return self.before.milliseconds / self.after.milliseconds

    def __str__(self) -> str:
        row = "{:8}  {:8.2f}  {:10.2f}  {:7.3f}  {:7.4f}"
        lines = [
            f"{'':8}  frame ms  weights MB   GFLOPs  {self.score_name:>7}",
            row.format("original", *self.before),
            row.format("slim", *self.after),
            f"It is {self.speedup:.2f} times as fast"
            + (f", short of the {self.wanted_speedup:g} asked for." if self._is_short else "."),
        ]
        if (loss := self.before.score - self.after.score) > _MOST_LOSS:
            smaller = 1 + (min(self.wanted_speedup, self.speedup) - 1) / 2
            remedy = f"a smaller speed-up, such as --speedup {smaller:.2g}, or " if smaller >= 1.05 else ""
            lines.append(f"It is less accurate: {self.score_name} fell by {loss:.3f}. Try {remedy}more --max-batches.")
        return "\n".join(lines)

    @property
    def _is_short(self) -> bool:
        return self.wanted_speedup > max(1, round(self.speedup, 2))


@dataclass(frozen=True)
class SlimConfig:
    speedup: float = 2  # 1 only fine-tunes
    max_batches: int | None = None  # the length of the fine-tuning

    # As for `train`.
    batch: int | None = None
    subdivisions: int | None = None
    learning_rate: float | None = None
    seed: int = 0
    only_classes: ClassChoice | None = None
    dialect: str | None = None
    device: str | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.speedup < math.inf:
            raise DarknetError(f"The speed-up is {self.speedup}. Give how many times as fast it should be, such as 2.")
        if self.max_batches is not None and self.max_batches < 1:
            raise DarknetError(f"max_batches is {self.max_batches}. Give the iterations of fine-tuning, such as 400.")

    def iterations(self, graph: Graph, photos: int, batch: int) -> int:
        """By default as many as `new` would give these photos."""
        return self.max_batches or math.ceil(recipe.images_to_draw(photos, _classes(graph)) / batch)

    def batch_keys(self, graph: Graph) -> dict[str, Any]:
        is_set_for_testing = graph.training.images < 2 and not self.batch
        usual = {edit.key: edit.value for edit in recipe.for_batches(graph)} if is_set_for_testing else {}
        given = {"batch": self.batch, "subdivisions": self.subdivisions}
        return usual | {name: value for name, value in given.items() if value is not None}

    def schedule_keys(self, graph: Graph, start: int, iterations: int, batch: int) -> dict[str, object]:
        """For the iterations after `start`. The rate falls from iteration 0 on, so it is raised to allow for that."""
        keys, end = recipe.schedule_keys(graph, iterations, batch, _classes(graph)), start + iterations
        # `new`'s rate is low, to keep what the net knows. The more was cut, the more has to be learnt again.
        usual = min(float(str(keys["learning_rate"])) * self.speedup**2, _MOST_RATE)
        rate = usual if self.learning_rate is None else self.learning_rate
        return keys | {"max_batches": end, "learning_rate": rate * end / iterations}


def _classes(graph: Graph) -> int:
    return graph.classes if graph.heads else graph.output_layer.shape.size


def fine_tuning_edits(graph: Graph) -> Iterator[Edit]:
    """For the working copy of the cfg. The user's new cfg keeps these keys."""
    yield from recipe.mild_augmentation(graph)
    yield Edit(graph.net, "ema_alpha", None)  # its timing is made for a long run
    yield from (Edit(layer, key, None) for layer in graph.layers for key in (*_FREEZING_KEYS, *_RESETTING_KEYS))


def slim(data: StrPath, cfg: StrPath, weights: StrPath, name: StrPath, **options: Any) -> Slimmed:
    """Write NAME.cfg and NAME.weights: the same model with fewer channels. The options are `SlimConfig`'s fields.

    >>> print(slim("obj.data", "obj.cfg", "obj.weights", "small", speedup=2))

    After an interruption, the same call resumes.
    """
    config, files = SlimConfig(**options), Workspace(name)
    files.require_free()
    with torch.inference_mode(False), torch.enable_grad(), warnings.catch_warnings():
        # What is odd about the working copy has been said of the user's cfg.
        warnings.filterwarnings("ignore", rf"{re.escape(str(files.working_cfg))}:\d", DarknetWarning)
        return _Slimmer(data, cfg, weights, files, config).run()


class _Slimmer:
    def __init__(self, data: StrPath, cfg: StrPath, weights: StrPath, files: Workspace, config: SlimConfig) -> None:
        """Reads and checks all the inputs, so that no mistake in them waits for the end."""
        self._data, self._weights, self._files, self._config = data, weights, files, config
        self._device = choose_device(config.device)
        self._graph = graph = read_graph(cfg, weights, dialect=config.dialect)
        self._original = self._load(graph, weights)

        batch_keys = config.batch_keys(graph)
        self._batch = max(1, graph.with_net_keys(**batch_keys).training.images)
        self._start = -(-_images_of_early_training(graph) // self._batch)
        data_file = read_data_file(data, config.only_classes)
        photos = read_training_images(data_file, graph).images
        self._iterations = config.iterations(graph, len(photos), self._batch)
        self._train_options: dict[str, Any] = {
            "net_keys": batch_keys | config.schedule_keys(graph, self._start, self._iterations, self._batch),
            "only_classes": config.only_classes,
            "dialect": graph.dialect.name,
            "seed": config.seed,
            "device": self._device,
            "threads": config.threads,
        }
        TrainConfig(data, cfg, **self._train_options).read_graph()  # raises if the net cannot be trained

        self._validation = read_validation(data_file, graph, config.threads)
        self._frame = _first_readable(photos, graph)

    def run(self) -> Slimmed:
        files, graph, config = self._files, self._graph, self._config
        settings = (float(config.speedup), self._iterations, self._batch, config.seed, graph.dialect.name)
        with files.opened([self._data, graph.path, self._weights], (*settings, config.only_classes)):
            stopwatch = Stopwatch(self._original, self._frame, config.threads)
            if not files.pruned_weights.exists():
                self._prune(stopwatch)
            slimmed = self._load(self._working_graph(), files.checkpoint("final") or self._fine_tune())
            original_timing, slim_timing = stopwatch.compare(slimmed)
            before = self._figures(self._original, original_timing.frame)
            after = self._figures(slimmed, slim_timing.frame)
            files.require_free()
            slimmed.save_weights(files.weights)
            with writing(files.cfg) as file:
                file.write(edited(graph, edits_to_match(graph, slimmed.graph)))
        score_name = "top-1" if graph.is_classifier else "mAP@0.5"
        return Slimmed(files.cfg, files.weights, before, after, score_name, config.speedup)

    def _prune(self, stopwatch: Stopwatch) -> None:
        fine_tuning = list(fine_tuning_edits(self._graph))
        with writing(self._files.working_cfg) as file:
            file.write(edited(self._graph, fine_tuning))
        network = self._load(self._working_graph(), self._weights)
        if self._config.speedup > 1:
            random = np.random.default_rng(self._config.seed)
            with seeded_torch(random, self._device), using_threads(self._config.threads):
                images = TrainingSet(self._data, network, only_classes=self._config.only_classes)
                network = prune(network, images, stopwatch, self._config.speedup)
            with writing(self._files.working_cfg) as file:  # the last round may have been taken back
                file.write(edited(self._graph, [*fine_tuning, *edits_to_match(self._graph, network.graph)]))
        network.header = Header(self._graph.dialect.header_version, seen=self._start * self._batch)
        network.save_weights(self._files.pruned_weights)

    def _fine_tune(self) -> Path:
        def show(record: Record) -> None:
            bar.set_postfix_str(f"loss {record.average_loss:.4g}", refresh=False)
            bar.update(record.iteration - self._start - bar.n)

        files = self._files
        weights = files.checkpoint("last") or files.pruned_weights
        with tqdm(desc="Fine-tuning", total=self._iterations, leave=False, disable=None) as bar:
            options = self._train_options | {"backup": files.folder, "quiet": True, "callback": show}
            run = train(self._data, files.working_cfg, weights, **options)
        if not run.finished:  # the program's own signal handler returned
            raise KeyboardInterrupt
        return run.weights

    def _figures(self, network: Network, milliseconds: float) -> Figures:
        graph = network.graph
        return Figures(milliseconds, 4 * graph.weight_floats / 1e6, graph.flops / 1e9, self._validation.score(network))

    def _working_graph(self) -> Graph:
        return read_graph(self._files.working_cfg, dialect=self._graph.dialect.name)

    def _load(self, graph: Graph, weights: StrPath) -> Network:
        return Network(graph, read_valid_weights(weights, graph)).to(self._device)


def _images_of_early_training(graph: Graph) -> int:
    """YOLOv1 and v2 teach something else at first, which would spoil a trained net. Fine-tuning starts after that."""
    yolov1 = [cast(DetectionTrainOptions, head.train_options) for head in graph.heads if isinstance(head, Detection)]
    if any(options.random for options in yolov1):
        return RANDOM_UNTIL_SEEN
    return PRIOR_UNTIL_SEEN if any(isinstance(head, Region) for head in graph.heads) else 0


def _first_readable(paths: list[str], graph: Graph) -> Pixels:
    for path in paths[:-1]:
        with suppress(DarknetError):
            return to_pixels(path, graph.input.channels).copy()  # writeable, as a camera's frames are
    return to_pixels(paths[-1], graph.input.channels).copy()
