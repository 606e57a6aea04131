"""Replays a program as a CUDA graph once a batch shape comes back."""

import threading
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from .capture import capture

Forward = Callable[[Tensor], tuple[Tensor, ...]]


class _Recording(NamedTuple):
    graph: "torch.cuda.CUDAGraph"
    images: Tensor
    outputs: tuple[Tensor, ...]


class Replayer:
    """The first batch of a shape runs eagerly, so that one image never waits for a capture."""

    def __init__(self, forward: Forward) -> None:
        self._forward = forward
        self._recordings: dict[torch.Size, _Recording | None] = {}
        self._lock = threading.Lock()

    def __call__(self, images: Tensor) -> tuple[Tensor, ...]:
        with self._lock, torch.cuda.device(images.device):
            if images.shape not in self._recordings:
                self._recordings[images.shape] = None
                return self._forward(images)
            recording = self._recordings[images.shape] = self._recordings[images.shape] or self._record(images)
            recording.images.copy_(images)
            recording.graph.replay()
            # The next replay, perhaps on another thread's stream, overwrites the recording's tensors.
            outputs = tuple(output.clone() for output in recording.outputs)
            torch.cuda.current_stream().synchronize()
            return outputs

    def _record(self, images: Tensor) -> _Recording:
        static_images = images.clone()
        # Recordings never run at once and their outputs are copied, so they can share their memory.
        pool = next((other.graph.pool() for other in self._recordings.values() if other), None)
        graph, outputs = capture(lambda: self._forward(static_images), pool)
        return _Recording(graph, static_images, outputs)
