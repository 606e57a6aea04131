"""Decides when the fused network is worth building, and keeps what tuning found."""

import json
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...cfg.graph import Graph
from ...utils.arrays import Floats, Pixels
from .. import cache
from ..cuda_graph.replay import Forward, Replayer
from ..eager.backend import EagerBackend
from .network import FusedNetwork
from .pipeline import Pipeline, Selector, has_pipeline
from .tuning import Tuner

CALLS_BEFORE_TUNING = 200


class FusedEngine:
    """A batch size starts on `plain`, and moves over once it has recurred enough, or soon if it was tuned before."""

    def __init__(self, graph: Graph, program: EagerBackend, plain: Forward) -> None:
        self.calls_before_tuning = CALLS_BEFORE_TUNING
        self._graph, self._program, self._plain = graph, program, plain
        self._calls: Counter[tuple[str, int]] = Counter()
        self._built: dict[tuple[str, int], Any] = {}
        self._lock = threading.Lock()

    def __call__(self, images: Tensor) -> tuple[Tensor, ...]:
        def build(key: str) -> Forward:
            return Replayer(self._tuned(key, images.to(self._program.dtype)))

        forward: Forward = self._when_due("images", len(images), build) or self._plain
        return forward(images)

    def boxes(
        self, frames: list[Pixels], heads: Sequence[Any], threshold: float, overlap: float
    ) -> list[Floats] | None:
        """As a Pipeline gives them. None if the usual way must be taken."""
        channels, height, width = self._graph.input
        if not has_pipeline(self._graph) or any(frame.shape != (height, width, channels) for frame in frames):
            return None

        def build(key: str) -> Pipeline:
            images = torch.from_numpy(np.stack(frames)).to(self._program.device).permute(0, 3, 1, 2)
            return Pipeline(Selector(self._tuned(key, images), heads))

        pipeline: Pipeline | None = self._when_due("frames", len(frames), build)
        return pipeline(frames, threshold, overlap) if pipeline else None

    def _when_due(self, kind: str, count: int, build: Callable[[str], Any]) -> Any:
        job = kind, count
        if job not in self._built:
            with self._lock:
                self._calls[job] += 1
                is_due = self._calls[job] > self.calls_before_tuning
                if is_due or (self._calls[job] == 2 and cache.has(self._key(job))):
                    self._built[job] = self._built.get(job) or build(self._key(job))
        return self._built.get(job)

    def _tuned(self, key: str, images: Tensor) -> FusedNetwork:
        built = []

        def tune() -> bytes:
            tuner = Tuner({})
            built.append(FusedNetwork(self._program, images, tuner))
            return json.dumps(tuner.choices).encode()

        with torch.cuda.device(images.device if images.is_cuda else -1):
            choices = json.loads(cache.remembered(key, tune))
            return built[0] if built else FusedNetwork(self._program, images, Tuner(choices))

    def _key(self, job: tuple[str, int]) -> str:
        device = self._program.device
        card = (torch.cuda.get_device_name(device), torch.backends.cudnn.version()) if device.type == "cuda" else None
        libraries = ("torch", "triton", "cudnn")
        return cache.key_for(self._graph, libraries, more=[repr((job, card)).encode()])
