"""From frames of the net's size to their boxes, in one replay of a CUDA graph."""

import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any

import numpy as np
import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from ...cfg.graph import Graph
from ...cfg.layers.heads import Yolo
from ...nn.layers.heads import relative
from ...utils.arrays import Floats, Pixels
from ..cuda_graph.capture import capture
from . import postprocess as selection
from .network import FusedNetwork

CAPACITY = 1024  # candidates of one image
_BLOCK_ROWS = 32
_SLOTS = 3  # one is filled, one computes, and one is read
_PRIORITY = -1  # torch shares out a few streams of each priority, and these must never be ones under capture


def has_pipeline(graph: Graph) -> bool:
    return bool(graph.heads) and all(isinstance(head, Yolo) for head in graph.heads)


class Selector:
    """The network, decoding and NMS, all on the device."""

    def __init__(self, network: FusedNetwork, heads: Sequence[Any]) -> None:
        self.network, self._heads = network, heads
        count, new = len(network.images), network.images.new_zeros
        self._anchors = [relative(head.anchors, (network.images.shape[2], network.images.shape[3])) for head in heads]
        self._counts, self._ranks = new(count, dtype=torch.int32), new(count, CAPACITY, dtype=torch.int32)
        self._found = new(count, selection.COLUMNS, CAPACITY, dtype=torch.float32)

    def __call__(self, frames: Tensor, limits: Tensor, kept: Tensor) -> None:
        """`limits` holds the threshold and the NMS overlap. See `suppress` for `kept`."""
        *outputs, overflowed = self.network(frames.permute(0, 3, 1, 2))
        self._counts.copy_(overflowed * (CAPACITY + 1))
        tables, first_rank = (limits, self._counts, self._found, self._ranks), 0
        for head, anchors, x in zip(self._heads, self._anchors, outputs, strict=True):
            spec, (count, _, height, width) = head.spec, x.shape
            rows = height * width * spec.boxes_per_cell
            selection.collect[cdiv(rows, _BLOCK_ROWS), count](
                *(x, anchors, *tables, first_rank, height, width, x.stride(3), spec.boxes_per_cell, spec.classes),
                *(spec.scale_x_y, spec.new_coords, CAPACITY, _BLOCK_ROWS, min(32, next_power_of_2(spec.classes))),
            )
            first_rank += rows * spec.classes
        selection.suppress[(len(frames),)](*tables, kept, self._heads[-1].spec.nms_distance_power, CAPACITY)


class BatchSlot:
    """The memory of one batch on its way through the device."""

    def __init__(self, selector: Selector) -> None:
        images = selector.network.images
        self.frames = torch.zeros_like(images.permute(0, 2, 3, 1), memory_format=torch.contiguous_format)
        self.limits = images.new_ones(2, dtype=torch.float32)
        self.kept = images.new_zeros(len(images), CAPACITY + 1, selection.COLUMNS, dtype=torch.float32)
        self.host_frames, self.host_limits, self.host_kept = (
            torch.ones(x.shape, dtype=x.dtype, device="cpu", pin_memory=x.is_cuda)
            for x in (self.frames, self.limits, self.kept)
        )
        self._selector = selector

    def compute(self) -> None:
        self.limits.copy_(self.host_limits, non_blocking=True)
        self._selector(self.frames, self.limits, self.kept)
        self.host_kept.copy_(self.kept, non_blocking=True)


class Pipeline:
    """Callers on several threads overlap: one uploads while another's batch computes."""

    def __init__(self, selector: Selector) -> None:
        self._lock = threading.Lock()
        device = selector.network.images.device
        self._stream = torch.cuda.Stream(device, _PRIORITY) if device.type == "cuda" else None
        self._free: SimpleQueue[tuple[BatchSlot, Callable[[], None]]] = SimpleQueue()
        for _ in range(_SLOTS):
            slot = BatchSlot(selector)
            self._free.put((slot, self._record(slot)))

    def __call__(self, frames: list[Pixels], threshold: float, overlap: float) -> list[Floats] | None:
        """For each frame, rows of cx, cy, w, h, score and class. None if an image is too crowded or FP16 too small."""
        slot, fly = self._free.get()
        try:
            np.stack(frames, out=slot.host_frames.numpy()[: len(frames)])
            slot.host_limits.numpy()[:] = threshold, overlap
            fly()
            tables = slot.host_kept.numpy()[: len(frames)]
            counts = tables[:, 0, 0].astype(int).tolist()
            return None if -1 in counts else [rows[1 : 1 + n].copy() for rows, n in zip(tables, counts, strict=True)]
        finally:
            self._free.put((slot, fly))

    def _record(self, slot: BatchSlot) -> Callable[[], None]:
        def without_gpu() -> None:
            with self._lock:
                slot.frames.copy_(slot.host_frames)
                slot.compute()

        if (stream := self._stream) is None:  # Triton's interpreter
            return without_gpu
        upload, done = torch.cuda.Stream(stream.device, _PRIORITY), torch.cuda.Event()
        with torch.cuda.device(stream.device):
            graph, _ = capture(slot.compute)

        def fly() -> None:
            with torch.cuda.stream(upload):
                slot.frames.copy_(slot.host_frames, non_blocking=True)
            with self._lock, torch.cuda.stream(stream):
                stream.wait_stream(upload)
                graph.replay()
                done.record()
            done.synchronize()

        return fly
