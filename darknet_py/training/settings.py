"""The process-wide settings that training needs. Each is put back afterwards, for the program that called us."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import numpy as np
import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4  # see mallopt(3)


@contextmanager
def tuned_for(device: torch.device, precision: str = "fp32") -> Iterator[None]:
    with _tuned_cudnn(allow_tf32=precision != "fp32") if device.type == "cuda" else _keeping_freed_memory():
        yield


@contextmanager
def _tuned_cudnn(allow_tf32: bool) -> Iterator[None]:
    """TF32 is what lets FP32 convolutions use the tensor cores. AlexeyAB's Darknet allows them too."""
    cudnn = torch.backends.cudnn
    convolutions = cudnn.conv  # type: ignore[attr-defined]
    before = cudnn.benchmark, convolutions.fp32_precision
    cudnn.benchmark, convolutions.fp32_precision = True, "tf32" if allow_tf32 else "ieee"
    try:
        yield
    finally:
        cudnn.benchmark, convolutions.fp32_precision = before


@contextmanager
def _keeping_freed_memory() -> Iterator[None]:
    """glibc would return every large tensor to the kernel, which must then clear it again for the next iteration."""
    is_tuned_by_user = any(name.startswith("MALLOC_") and name.endswith("_") for name in os.environ)
    if platform.libc_ver()[0] != "glibc" or is_tuned_by_user or "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", ""):
        yield
        return
    allocator = ctypes.CDLL(None)
    allocator.mallopt(_M_MMAP_MAX, 0)
    allocator.mallopt(_M_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:
        # The old values cannot be read. These are the ones glibc moves to by itself once large blocks were freed.
        allocator.mallopt(_M_MMAP_MAX, 65536)
        allocator.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        allocator.mallopt(_M_TRIM_THRESHOLD, 64 << 20)
        allocator.malloc_trim(0)


def keeping_random_state(device: torch.device) -> AbstractContextManager[None]:
    if device.type == "cpu":
        return torch.random.fork_rng([])
    return torch.random.fork_rng([device], device_type=device.type)


def seed_torch(random: np.random.Generator, device: torch.device) -> None:
    """Only where it is needed: torch.manual_seed formats a stack trace for each kind of device that is not in use."""
    seed = int(random.integers(2**62))
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)
