"""Captures CUDA graphs while other threads go on working."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

import torch

Result = TypeVar("Result")
_one_at_a_time = threading.Lock()  # torch starts a capture by waiting for the device, which would spoil another


def capture(
    run: Callable[[], Result], pool: Any = None, ready: "torch.cuda.Stream | None" = None
) -> tuple["torch.cuda.CUDAGraph", Result]:
    """The graph, and the tensors that each replay overwrites.

    Kernels compile, and libraries set themselves up for a stream, on their first run, which a capture forbids. So `run`
    is first rehearsed, unless it has already run on the stream `ready`.
    """
    with _one_at_a_time:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream() if ready is None else ready
        if ready is None:
            run_aside(run, stream)
        with torch.cuda.graph(graph, pool=pool, stream=stream, capture_error_mode="thread_local"):
            return graph, run()


def run_aside(run: Callable[[], Result], stream: "torch.cuda.Stream") -> Result:
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        result = run()
    stream.synchronize()
    return result
