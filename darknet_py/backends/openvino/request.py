"""Runs an OpenVINO model on the caller's own arrays."""

from collections.abc import Sequence
from datetime import timedelta
from functools import cache
from typing import Any

from numpy.typing import NDArray

from ...export import libraries
from .. import forking


@cache
def core() -> Any:
    return libraries.openvino().Core()


class Request:
    """It has all its threads for one call, so callers take turns."""

    def __init__(self, model: Any, arithmetic: str, threads: int) -> None:
        settings = {
            "INFERENCE_PRECISION_HINT": arithmetic,  # the default is bf16 where the CPU has that
            "INFERENCE_NUM_THREADS": threads,
            "PERFORMANCE_HINT": "LATENCY",
            "PERF_COUNT": True,  # two readings of the clock for each step
            "ENABLE_CPU_PINNING": False,  # or several processes would crowd onto the same cores
        }
        self._request = core().compile_model(model, "CPU", settings).create_infer_request()
        self._tensor, self._lock = libraries.openvino().Tensor, forking.lock_of(self)

    def run(self, inputs: Sequence[NDArray[Any]], outputs: Sequence[NDArray[Any]]) -> None:
        """The arrays must be contiguous and writeable, the inputs too."""
        with self._lock:
            self._request.set_input_tensors(self._shared(inputs))
            self._request.set_output_tensors(self._shared(outputs))
            self._request.infer(share_outputs=True)

    def profile(self) -> list[tuple[str, int]]:
        """Each step's name and mean microseconds so far, in running order."""
        return [(step.node_name, step.real_time // timedelta(microseconds=1)) for step in self._request.profiling_info]

    def _shared(self, arrays: Sequence[NDArray[Any]]) -> dict[int, Any]:
        return {port: self._tensor(array, shared_memory=True) for port, array in enumerate(arrays)}
