"""An ONNX model compiled by OpenVINO for this CPU."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...cfg.layers.base import Shape
from ...export import libraries
from .request import Request, core
from .resampler import Resampler
from .winograd import rewrite_as_winograd

_ARITHMETIC = {"fp32": "f32", "bf16": "bf16", "int8": "f32"}  # an int8 model says itself where it has bytes


class OpenVinoBackend:
    """Takes and gives channels-last batches, as a Program does."""

    def __init__(self, onnx_model: bytes, image: Shape, precision: str, threads: int, winograd: bool = False) -> None:
        model = core().read_model(onnx_model)
        model.reshape([1, *image])
        self.winograd_layers = rewrite_as_winograd(model) if winograd else 0
        model = _channels_last(model)
        self._shapes = [tuple(output.shape)[1:] for output in model.outputs]
        self.request = Request(model, _ARITHMETIC[precision], threads)
        self.resampler = Resampler(image, threads)
        _openmp()

    def __call__(self, images: Tensor) -> tuple[Tensor, ...]:
        pixels = np.ascontiguousarray(images.detach().numpy().transpose(0, 2, 3, 1), np.float32)
        outputs = [np.empty((len(pixels), *shape), np.float32) for shape in self._shapes]
        for index in range(len(pixels)):
            self.request.run([pixels[index, None]], [output[index, None] for output in outputs])
        return tuple(torch.from_numpy(output.transpose(0, 3, 1, 2)) for output in outputs)


def _channels_last(model: Any) -> Any:
    library = libraries.openvino()
    steps = library.preprocess.PrePostProcessor(model)
    for port in (steps.input(), *map(steps.output, range(len(model.outputs)))):
        port.tensor().set_layout(library.Layout("NHWC"))
        port.model().set_layout(library.Layout("NCHW"))
    return steps.build()


@contextmanager
def limit_torch_threads() -> Iterator[None]:
    """Once OpenVINO is in use, keeps this thread's torch work on one core. Torch's other threads would spin on."""
    torch.get_num_threads()  # a thread's first call sets OpenMP's count
    with _openmp().limit(limits=1) if _openmp.cache_info().currsize else nullcontext():
        yield


@cache
def _openmp() -> Any:
    return import_module("threadpoolctl").ThreadpoolController().select(user_api="openmp")
