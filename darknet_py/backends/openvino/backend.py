"""Runs a model in OpenVINO, from the files that conversion.py compiled for this CPU. No torch."""

import mmap
import re
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from functools import cached_property
from pathlib import Path

import numpy as np

from ...ops.fit import fit_into
from ...utils.arrays import Floats, Pixels
from .. import cache
from ..base import Array, Batch, Indices, StagedBackend
from ..model import Model
from ..threads import default_threads
from .request import Requests
from .resampler import Resampler

ARITHMETIC = {"fp32": "f32", "bf16": "bf16", "int8": "f32"}  # an int8 model says itself where it has bytes
_FEW = 20  # images, in which Winograd's layers do not earn back the time to load their larger weights
_MANY = 500  # images, in which several streams earn back loading the network a second time
_MAX_STREAMS = 16  # each holds a set of the layers' outputs


class Job(Enum):
    """What the network is loaded for."""

    BRIEF = auto()  # a few images: the form that loads soonest
    FRAMES = auto()  # one image after another, each on all the threads
    BULK = auto()  # many images side by side, which keeps the cores busier


class OpenVinoBackend(StagedBackend):
    """Each stage is a small model of its own, which is loaded when it is first needed."""

    name, survives_fork = "OpenVINO", False

    def __init__(self, model: Model, files: dict[str, mmap.mmap], job: Job = Job.FRAMES) -> None:
        super().__init__(model)
        self._files, self._job = files, job
        self._threads = model.threads or default_threads()
        self._streams = min(self._threads, _MAX_STREAMS) if job is Job.BULK else 1
        self.concurrency = self._streams + (self._streams > 1)  # one more is ready when a stream finishes
        self._loaded: dict[str, Requests] = {}
        self._forms: dict[Job, OpenVinoBackend] = {}
        self._lock = threading.RLock()

    @classmethod
    def from_folder(cls, model: Model, folder: Path) -> "OpenVinoBackend":
        return cls(model, {path.name: cache.map_file(path) for path in folder.iterdir()})

    @property
    def agreement(self) -> str:
        """For int8, a sentence on how closely it agreed with FP32."""
        return str(cache.checked(self._file("agreement")), "utf-8")

    def for_job(self, images: int) -> "OpenVinoBackend":
        with self._lock:
            job = self._job_for(images)
            if job not in self._forms:
                self._forms.pop(Job.BRIEF, None)
                form = OpenVinoBackend(self.model, self._files, job)
                form._load()
                self._forms[job] = form
            return self._forms[job]

    def _job_for(self, images: int) -> Job:
        is_first = not self._forms
        if 0 < images <= _FEW and is_first and "winograd" in self._files:
            return Job.BRIEF
        is_worth_loading = is_first or Job.BULK in self._forms or images >= _MANY
        return Job.BULK if images > _FEW and self._threads > 1 and is_worth_loading else Job.FRAMES

    def _load(self) -> None:
        if self._job is not Job.BRIEF:
            self.model.set_weights_aside()
        for name in ("network", "resize", "probabilities" if self.model.graph.is_classifier else "likely_rows"):
            self._stage(name)

    def _stage(self, name: str) -> Requests:
        if name not in self._loaded:
            with self._lock:
                if name not in self._loaded:
                    self._loaded[name] = self._requests(name)
        return self._loaded[name]

    def _requests(self, name: str) -> Requests:
        if name != "network":
            return Requests(self._file(name), "f32", self._threads, self._streams)
        file = self._file("winograd" if "winograd" in self._files and self._job is not Job.BRIEF else name)
        return Requests(file, ARITHMETIC[self.precision], self._threads, self._streams)

    def _file(self, name: str) -> mmap.mmap:
        if name not in self._files:
            raise cache.Damaged(name)
        return self._files[name]

    @cached_property
    def _resampler(self) -> Resampler:
        return Resampler(self._stage("resize"))

    def preprocess(self, images: Sequence[Pixels]) -> Batch:
        graph, fit, (channels, height, width) = self.model.graph, self.model.fit, self.model.input
        canvases = np.empty((len(images), height, width, channels), np.float32)
        magnifications = [fit_into(*pair, graph, fit, self._resampler) for pair in zip(canvases, images, strict=True)]
        return Batch(_channels_first(canvases), np.array(magnifications, np.float32))

    def forward(self, images: Array) -> list[Floats]:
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


@contextmanager
def limit_torch_threads() -> Iterator[None]:
    """Does nothing, and goes once compat/ has stopped using it."""
    yield
