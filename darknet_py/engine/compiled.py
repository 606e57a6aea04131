"""An ONNX model compiled by OpenVINO for this CPU."""

from contextlib import AbstractContextManager
from datetime import timedelta
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..cfg.layer import Shape
from ..errors import needing_extra
from ..export import libraries
from ..weights import Floats
from . import forking
from .winograd import rewrite_as_winograd

_ARITHMETIC = {"fp32": "f32", "bf16": "bf16", "int8": "f32"}  # an int8 model says itself where it has bytes


class Compiled:
    """Takes and gives channels-last batches, as a Program does."""

    def __init__(self, onnx_model: bytes, image: Shape, precision: str, threads: int, winograd: bool = False) -> None:
        self._library = libraries.openvino()
        self._openmp = _openmp()
        model = _core().read_model(onnx_model)
        model.reshape([1, *image])
        self.winograd_layers = rewrite_as_winograd(model) if winograd else 0
        settings = {
            "INFERENCE_PRECISION_HINT": _ARITHMETIC[precision],  # its default is bf16 where the CPU has that
            "INFERENCE_NUM_THREADS": threads,
            "PERF_COUNT": True,  # two readings of the clock for each step
            "PERFORMANCE_HINT": "LATENCY",
            "ENABLE_CPU_PINNING": False,  # or several processes would crowd onto the same cores
        }
        compiled = _core().compile_model(self._channels_last(model), "CPU", settings)
        self._shapes = [tuple(output.shape)[1:] for output in compiled.outputs]
        self._request = compiled.create_infer_request()
        self._lock = forking.lock_of(self)

    def __call__(self, images: Tensor) -> tuple[Tensor, ...]:
        pixels = np.ascontiguousarray(images.detach().numpy().transpose(0, 2, 3, 1), np.float32)
        outputs = [np.empty((len(pixels), *shape), np.float32) for shape in self._shapes]
        with self._lock:
            for index in range(len(pixels)):
                self._request.set_input_tensor(self._shared(pixels[index : index + 1]))
                for port, output in enumerate(outputs):
                    self._request.set_output_tensor(port, self._shared(output[index : index + 1]))
                self._request.infer(share_outputs=True)
        return tuple(torch.from_numpy(output.transpose(0, 3, 1, 2)) for output in outputs)

    def profile(self) -> list[tuple[str, int]]:
        """Each step's name and mean microseconds so far, in running order."""
        return [(step.node_name, step.real_time // timedelta(microseconds=1)) for step in self._request.profiling_info]

    def sparing_the_cores(self) -> AbstractContextManager[Any]:
        """Keeps this thread's torch work on one core. Torch's other threads would spin on after it, in our way."""
        torch.get_num_threads()  # a thread's first call sets OpenMP's count
        limit: AbstractContextManager[Any] = self._openmp.limit(limits=1)
        return limit

    def _shared(self, array: Floats) -> Any:
        return self._library.Tensor(array, shared_memory=True)

    def _channels_last(self, model: Any) -> Any:
        steps = self._library.preprocess.PrePostProcessor(model)
        for port in (steps.input(), *map(steps.output, range(len(model.outputs)))):
            port.tensor().set_layout(self._library.Layout("NHWC"))
            port.model().set_layout(self._library.Layout("NCHW"))
        return steps.build()


@cache
def _core() -> Any:
    return libraries.openvino().Core()


@cache
def _openmp() -> Any:
    with needing_extra("cpu", "OpenVINO"):
        return import_module("threadpoolctl").ThreadpoolController().select(user_api="openmp")
