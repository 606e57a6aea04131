"""Runs a model in OpenVINO, from the files that conversion.py compiled for this CPU. No torch."""

import mmap
import re
import threading
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from ...ops.fit import fit_into
from ...utils.arrays import Floats, Pixels
from ...utils.prefetch import all_at_once
from .. import cache
from ..base import Array, Batch, Boxes, BoxFilter, Indices, StagedBackend
from ..model import Model
from ..threads import ThreadBudget
from .request import Requests, core
from .resampler import Resampler

ARITHMETIC = {"fp32": "f32", "bf16": "bf16", "int8": "f32"}  # an int8 model says itself where it has bytes
_FEW = 8  # images, which are done before several streams would gain
_MANY = 200  # images, in which several streams earn back loading the network a second time
_MAX_STREAMS = 16  # each holds a set of the layers' outputs


class OpenVinoBackend(StagedBackend):
    """Each stage is a small model of its own, which is loaded when it is first needed.

    With one stream, all the threads work on one image, which gives the least delay. With several, images run side by
    side on fewer threads each, which keeps the cores busier.
    """

    name, survives_fork = "OpenVINO", False

    def __init__(self, model: Model, files: dict[str, mmap.mmap], streams: int = 1) -> None:
        super().__init__(model)
        self._files, self._streams, self._budget = files, streams, ThreadBudget(model.threads)
        self._threads = self._budget.most
        self.concurrency = streams + (streams > 1)  # one more is ready when a stream finishes
        self._stages: dict[tuple[str, int], Requests] = {}  # by name and number of threads
        self._by_streams: dict[int, OpenVinoBackend] = {}
        self._lock = threading.Lock()

    @classmethod
    def from_folder(cls, model: Model, folder: Path) -> "OpenVinoBackend":
        return cls(model, {path.name: cache.map_file(path) for path in folder.iterdir()})

    @property
    def agreement(self) -> str:
        """For int8, a sentence on how closely it agreed with FP32."""
        return str(cache.checked(self._file("agreement")), "utf-8")

    def for_job(self, images: int) -> "OpenVinoBackend":
        most = min(self._budget.most, _MAX_STREAMS)
        with self._lock:
            is_worth_loading = not self._by_streams or most in self._by_streams or images >= _MANY
            streams = most if images > _FEW and is_worth_loading else 1
            if streams not in self._by_streams:
                if not 0 < images <= _FEW:
                    self.model.set_weights_aside()
                self._by_streams[streams] = OpenVinoBackend(self.model, self._files, streams)._loaded()
            return self._by_streams[streams]

    def _loaded(self) -> Self:
        names = "network", "resize", "probabilities" if self.model.graph.is_classifier else "likely_rows"
        core()  # before the threads, which would each make one
        all_at_once(*(partial(self._stage, name) for name in names))
        return self

    def _stage(self, name: str) -> Requests:
        key = name, threads = name, self._threads
        if key not in self._stages:
            arithmetic = ARITHMETIC[self.precision] if name == "network" else "f32"
            self._stages.setdefault(key, Requests(self._file(name), arithmetic, threads, self._streams))
        return self._stages[key]

    def _file(self, name: str) -> mmap.mmap:
        if name not in self._files:
            raise cache.Damaged(name)
        return self._files[name]

    def detect(self, images: Sequence[Pixels], wanted: BoxFilter) -> list[Boxes]:
        """Each image goes through all the stages before the next, while its values are still in the CPU's cache."""
        return [StagedBackend.detect(self, [pixels], wanted)[0] for pixels in images]

    def classify(self, images: Sequence[Pixels]) -> Floats:
        return np.concatenate([StagedBackend.classify(self, [pixels]) for pixels in images])

    def preprocess(self, images: Sequence[Pixels]) -> Batch:
        graph, fit, (channels, height, width) = self.model.graph, self.model.fit, self.model.input
        canvases = np.empty((len(images), height, width, channels), np.float32)
        resample = Resampler(self._stage("resize"))
        magnifications = [fit_into(*pair, graph, fit, resample) for pair in zip(canvases, images, strict=True)]
        return Batch(_channels_first(canvases), np.array(magnifications, np.float32))

    def forward(self, images: Array) -> list[Floats]:
        if self._streams == 1:  # only then do the threads wait for each other at every layer
            self._threads = self._budget.now()
        return list(map(_channels_first, self._for_each_image("network", [images])))

    def likely_rows(self, outputs: list[Floats], threshold: float, hier_thresh: float) -> tuple[Indices, Floats]:
        stage, heads = self._stage("likely_rows"), list(map(_channels_last, outputs))
        settings = {"threshold": threshold, "hier_thresh": hier_thresh}  # tracing drops those that are not used
        used = [np.array([settings[name]], np.float32) for name in stage.input_names if name in settings]
        by_image = [stage.run([*(x[index, None] for x in heads), *used])[0] for index in range(len(heads[0]))]
        return np.arange(len(by_image)).repeat(list(map(len, by_image))), np.concatenate(by_image)

    def all_rows(self, outputs: list[Floats]) -> list[Floats]:
        return self._for_each_image("all_rows", outputs)

    def last_output(self, outputs: list[Floats]) -> Floats:
        return self._for_each_image("last_output", outputs[-1:])[0] if self.model.graph.heads else outputs[0]

    def probabilities(self, outputs: list[Floats]) -> Floats:
        return self._for_each_image("probabilities", outputs)[0]

    def layer_milliseconds(self, images: Array) -> dict[int, float]:
        self.forward(images)
        microseconds: Counter[int] = Counter()
        index = 0
        for name, spent in self._stage("network").profile():
            if named := re.search(r"layers\.(\d+)", name):  # a step that OpenVINO adds counts with the one before
                index = int(named[1])
            microseconds[index] += spent
        return {index: spent / 1000 for index, spent in microseconds.items() if spent}

    def _for_each_image(self, name: str, batches: list[Floats]) -> list[Floats]:
        """The stages are compiled for one image, which keeps their work in the CPU's cache."""
        stage, inputs = self._stage(name), list(map(_channels_last, batches))
        outputs = [np.empty((len(inputs[0]), *shape[1:]), np.float32) for shape in stage.output_shapes]
        for index in range(len(inputs[0])):
            stage.run([x[index, None] for x in inputs], [y[index, None] for y in outputs])
        return outputs


def _channels_last(batch: Floats) -> Floats:
    """(N, H, W, C), as every stage takes it. That needs no copy if the batch came from another stage."""
    moved = batch.transpose(0, 2, 3, 1)
    return moved if moved.flags.carray and moved.dtype == np.float32 else np.array(moved, np.float32, order="C")


def _channels_first(batch: Floats) -> Floats:
    return batch.transpose(0, 3, 1, 2)
