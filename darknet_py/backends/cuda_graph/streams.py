"""CUDA streams that no other part of this package uses. On a CPU they are torch's do-nothing stand-ins."""

import threading
from contextlib import AbstractContextManager
from typing import Any
from weakref import WeakValueDictionary

import torch

Stream = Any  # torch.cuda.Stream, or its stand-in

# torch does not create streams on request: it deals out 32 of each priority in turn. Most programs use priority 0.
_PRIORITIES, _STREAMS_PER_PRIORITY = (-1, -2, -3), 32
_in_use: WeakValueDictionary[tuple[torch.device, int], Stream] = WeakValueDictionary()
_dealing = threading.Lock()


def private_stream(device: torch.device) -> Stream:
    """A stream that nobody else is given while the caller holds it.

    Sharing one is unsafe. A capture records all that any thread puts on its stream, and destroying a graph frees the
    cuBLAS workspace of its stream, even if other graphs still point to it (pytorch#193402).
    """
    if device.type != "cuda":
        return torch.cpu.Stream()
    with _dealing:
        for priority in _PRIORITIES:
            for _ in range(_STREAMS_PER_PRIORITY):
                stream = torch.cuda.Stream(device, priority)
                if _in_use.setdefault((device, stream.cuda_stream), stream) is stream:
                    return stream
    raise RuntimeError(f"all CUDA streams of {device} are in use")


def current_stream(device: torch.device) -> Stream:
    return torch.get_device_module(device).current_stream(device)


def on_stream(stream: Stream, device: torch.device) -> AbstractContextManager[object]:
    """Sends this thread's work to the stream, and makes its device the current one."""
    context: AbstractContextManager[object] = torch.get_device_module(device).stream(stream)
    return context


def wait_for_stream(device: torch.device) -> None:
    """Waits for this thread's stream alone. Waiting for the whole device would spoil another thread's capture."""
    if device.type == "cuda":
        torch.cuda.current_stream(device).synchronize()
