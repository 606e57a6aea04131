"""A program bound to fixed buffers, with one tuned launch for each step."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from ...cfg.layers.base import IMAGE
from ..eager.backend import EagerBackend, has_overflowed
from ..rewrite import Step
from .launches import Launch, candidates_for, slide
from .layout import Layout, Slot, joins_in_place
from .tuning import Tuner

_QUIET_SECONDS = 2


class FusedNetwork:
    """For batches like `images`: channels-last, as uint8 or as FP16 in 0..1. Tuning runs on their values."""

    def __init__(self, program: EagerBackend, images: Tensor, tuner: Tuner) -> None:
        self.layout = Layout(program.plan, program.watched)
        count = len(images)
        self.images = _channels_last(images.new_empty(images.numel()), images.shape, images.shape[1])
        self.images.copy_(images)
        self._buffers = [images.new_zeros(count * size, dtype=program.dtype) for size in self.layout.sizes]
        self.results = {index: self._view(slot) for index, slot in self.layout.slots.items()} | {IMAGE: self.images}
        self.outputs = [self.results[index] for index in program.plan.outputs]
        self._watched = [self.results[index] for index in program.watched if index != IMAGE]
        self.launches: dict[int, list[Launch]] = {}
        steps = tqdm(
            program.plan.steps.items(), "Tuning", unit=" layers", leave=False, disable=None, delay=_QUIET_SECONDS
        )
        for index, step in steps:
            if joins_in_place(step):
                self.launches[index] = [slide(self._view(a), self._view(b)) for a, b in self.layout.copies(index)]
            else:
                inputs, out = [self.results[source] for source in step.sources], self.results[index]
                candidates = candidates_for(step.layer, program.operations[index], inputs, out)
                self.launches[index] = [tuner.choose(_signature(step, [*inputs, out]), candidates, out)]
            self._run_step(index)
        lanes = {turn.lane for turn in self.layout.turns.values()} if images.is_cuda else set()
        self._streams = {lane: torch.cuda.Stream(images.device) for lane in lanes}

    def __call__(self, images: Tensor) -> tuple[Tensor, ...]:
        """As a Program, but the next call overwrites the outputs."""
        self.images.copy_(images)
        if self._streams:
            self._run_side_by_side()
        else:
            for index in self.launches:
                self._run_step(index)
        return (*self.outputs, has_overflowed(self._watched))

    def _run_step(self, index: int) -> None:
        for launch in self.launches[index]:
            launch()

    def _run_side_by_side(self) -> None:
        caller = torch.cuda.current_stream()
        done: dict[int, Any] = {}
        for stream in self._streams.values():
            stream.wait_stream(caller)
        for index, (lane, waits) in self.layout.turns.items():
            stream = self._streams[lane]
            for source in waits:
                stream.wait_event(done[source])
            with torch.cuda.stream(stream):
                self._run_step(index)
            done[index] = stream.record_event()
        for stream in self._streams.values():
            caller.wait_stream(stream)

    def _view(self, slot: Slot) -> Tensor:
        return _channels_last(self._buffers[slot.buffer], (len(self.images), *slot.shape), slot.pitch, slot.start)


def _channels_last(buffer: Tensor, shape: Sequence[int], pitch: int, start: int = 0) -> Tensor:
    _, _, height, width = shape
    return buffer.as_strided(shape, (height * width * pitch, 1, width * pitch, pitch), start)


def _signature(step: Step, tensors: list[Tensor]) -> str:
    """The same for steps that one way suits alike."""
    memory = [(*x.shape, x.stride(3), x.storage_offset() % 8, x.element_size()) for x in tensors]
    return f"{step.layer.kind} {step.layer.summary} {step.shortcut and step.shortcut.activation} {memory}"
