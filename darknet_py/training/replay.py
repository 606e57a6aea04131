"""Replays a forward and backward pass as a CUDA graph, so that a small minibatch does not wait for its launches."""

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..backends.cuda_graph.capture import capture, run_aside

TrainingPass = Callable[[Tensor, Tensor], Tensor]  # from images and truths to its figures; it adds to the gradients


class _Recording(NamedTuple):
    graph: "torch.cuda.CUDAGraph"
    truths: Tensor
    figures: Tensor


class PassReplayer:
    """Keeps a recording for each size and phase of training. The first pass of a kind runs eagerly."""

    def __init__(self, parameters: Iterable[nn.Parameter], device: torch.device) -> None:
        self._gradients = {
            parameter: torch.zeros_like(parameter) for parameter in parameters if parameter.requires_grad
        }
        self._stream = torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()  # recordings never run at once, so they can share their memory
        self._images: dict[torch.Size, Tensor] = {}
        self._recordings: dict[Hashable, _Recording | None] = {}

    def __call__(self, run: TrainingPass, images: Tensor, truths: Tensor, phase: Hashable) -> Tensor:
        """Passes of one `phase` must differ in nothing but their tensors' values. The next overwrites the result."""
        if truths.ndim == 3:  # few distinct numbers of boxes
            truths = F.pad(truths, (0, 0, 0, (1 << max(0, truths.shape[1] - 1).bit_length()) - truths.shape[1]))
        self._restore_gradients()
        kind = (images.shape, truths.shape, phase)
        if kind not in self._recordings:
            self._recordings[kind] = None
            return run_aside(lambda: run(images, truths), self._stream)
        recording = self._recordings[kind] = self._recordings[kind] or self._record(run, images, truths)
        self._images[images.shape].copy_(images)
        recording.truths.copy_(truths)
        recording.graph.replay()
        return recording.figures

    def _restore_gradients(self) -> None:
        """An update drops them, but a recording knows them by their address."""
        dropped = {parameter: gradient for parameter, gradient in self._gradients.items() if parameter.grad is None}
        if dropped:
            torch._foreach_zero_(list(dropped.values()))
        for parameter, gradient in dropped.items():
            parameter.grad = gradient

    def _record(self, run: TrainingPass, images: Tensor, truths: Tensor) -> _Recording:
        if images.shape not in self._images:
            self._images[images.shape] = torch.empty_like(images)
        truths = truths.clone()
        graph, figures = capture(lambda: run(self._images[images.shape], truths), self._pool, self._stream)
        return _Recording(graph, truths, figures)
