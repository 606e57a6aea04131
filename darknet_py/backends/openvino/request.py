"""Runs a compiled OpenVINO model on NumPy arrays."""

import mmap
from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import cache
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...export import libraries
from .. import forking
from ..cache import checked


@cache
def core() -> Any:
    return libraries.openvino().Core()


def settings(arithmetic: str = "f32", threads: int = 1, streams: int = 1) -> dict[str, Any]:
    """A stream is a team of threads that runs one image. The threads are shared out among the streams."""
    return {
        "INFERENCE_PRECISION_HINT": arithmetic,  # the default is bf16 where the CPU has that, and f16 on ARM
        "INFERENCE_NUM_THREADS": threads,
        "NUM_STREAMS": str(streams),
        "PERF_COUNT": True,  # two readings of the clock for each step
        "ENABLE_CPU_PINNING": False,  # or several processes would crowd onto the same cores
    }


def compile_to_bytes(model: Any, arithmetic: str = "f32") -> bytes:
    """A model that is optimised for this CPU, which loads in half the time that compiling takes."""
    return bytes(core().compile_model(model, "CPU", settings(arithmetic)).export_model().getvalue())


def _leave_memory(file: mmap.mmap) -> None:
    """OpenVINO copies some weights and reads others in place. The pages that it still needs come back by themselves."""
    if hasattr(mmap, "MADV_DONTNEED"):
        file.madvise(mmap.MADV_DONTNEED)


class Requests:
    """A model from `compile_to_bytes`, with one request for each stream. Further callers wait for their turn."""

    def __init__(self, file: mmap.mmap, arithmetic: str = "f32", threads: int = 1, streams: int = 1) -> None:
        self._tensor, self._has_streams = libraries.openvino().Tensor, streams > 1
        self._content = np.frombuffer(checked(file), np.uint8)  # OpenVINO goes on reading it
        _leave_memory(file)
        self._compiled = core().import_model(self._shared(self._content), "CPU", settings(arithmetic, threads, streams))
        self.input_names = [port.any_name for port in self._compiled.inputs]
        self.output_shapes = [tuple(port.shape) for port in self._compiled.outputs if port.partial_shape.is_static]
        self._idle: SimpleQueue[Any] = SimpleQueue()
        for _ in range(streams):
            self._idle.put(self._compiled.create_infer_request())
        forking.never_free_in_child(self)
        _leave_memory(file)

    def run(self, inputs: Sequence[NDArray[Any]], outputs: Sequence[NDArray[Any]] = ()) -> Sequence[NDArray[Any]]:
        """Fill `outputs`, or else return new arrays. All arrays must be contiguous and writeable, the inputs too."""
        request = self._idle.get()
        try:
            request.set_input_tensors(self._by_port(inputs))
            request.set_output_tensors(self._by_port(outputs))
            if self._has_streams:  # only this way does OpenVINO pick a stream that is free
                request.start_async()
                request.wait()
            else:
                request.infer(share_outputs=True)
            return outputs or [tensor.data.copy() for tensor in request.output_tensors]
        finally:
            self._idle.put(request)

    def profile(self) -> list[tuple[str, int]]:
        """Each step's name and mean microseconds so far, in running order."""
        request = self._idle.get()
        self._idle.put(request)
        return [(step.node_name, step.real_time // timedelta(microseconds=1)) for step in request.profiling_info]

    def _by_port(self, arrays: Sequence[NDArray[Any]]) -> Mapping[int, Any]:
        return dict(enumerate(map(self._shared, arrays)))

    def _shared(self, array: NDArray[Any]) -> Any:
        return self._tensor(array, shared_memory=True)
