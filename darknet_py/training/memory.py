"""Whether a minibatch fits in memory, and which subdivisions would."""

import ctypes
import platform
import re
from pathlib import Path

import torch

from ..cfg.graph import Graph
from ..cfg.layers.route import Route
from ..errors import DarknetError

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # see mallopt(3)
# The backward pass and the allocator need more than the tensors that are kept: at least, and at most.
_LEAST_HEADROOM, _HEADROOM = 1.2, 1.6
_CACHE_SHARE = 0.25
_ASSUMED_BYTES = 4 << 30


def available_bytes(device: torch.device) -> int | None:
    """None where the system does not say."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    limits = [
        _number_in("/proc/meminfo", r"MemAvailable:\s*(\d+)", 1024),
        _number_in("/sys/fs/cgroup/memory.max", r"^(\d+)"),
        _number_in("/proc/self/limits", r"Max address space\s+(\d+)"),
    ]
    return min(filter(None, limits), default=None)


def tune_process() -> None:
    """Process-wide settings for a process that only trains: true FP32 on GPUs, and no page faults on CPUs."""
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    if platform.libc_ver()[0] == "glibc":
        # glibc would return every large tensor to the kernel, which must then clear it again for the next iteration.
        allocator = ctypes.CDLL(None)
        allocator.mallopt(_M_MMAP_MAX, 0)
        allocator.mallopt(_M_TRIM_THRESHOLD, -1)


class MemoryPlan:
    def __init__(
        self, graph: Graph, size: tuple[int, int], device: torch.device, images: int, bytes_per_value: int
    ) -> None:
        """`images` is how many this device runs at once."""
        self._options, self._device, self._images = graph.training, device, images
        layers = graph.with_net_keys(width=size[0], height=size[1]).layers
        copies = [layer for layer in layers if not (isinstance(layer, Route) and len(layer.sources) == 1)]
        # Batch norm keeps two.
        values = sum(layer.shape.size * (2 if len(layer.owner.arrays) > 2 else 1) for layer in copies)
        self._kept = values * bytes_per_value * images
        available = available_bytes(device)
        self._room = available and available - 2 * 4 * graph.weight_floats  # gradients and momentum

    def check(self) -> None:
        """On a CPU, running out kills the process without a word, so what clearly cannot fit is refused."""
        if self._room is not None and _LEAST_HEADROOM * self._kept > self._room and self._device.type == "cpu":
            raise self.shortage()

    def cache_bytes(self) -> int:
        """A share of the host memory that the network leaves."""
        free = available_bytes(torch.device("cpu")) or _ASSUMED_BYTES
        return int(_CACHE_SHARE * max(0, free - _HEADROOM * self._kept * (self._device.type == "cpu")))

    def pool_bytes(self) -> int:
        """A smaller share of what it leaves of a GPU's, as a growing pool is there twice for a moment."""
        free = (self._room or 0) - 2 * _HEADROOM * self._kept
        return int(_CACHE_SHARE * max(0, free)) if self._device.type == "cuda" else 0

    def shortage(self) -> DarknetError:
        options = self._options
        too_much = max(1.01, _HEADROOM * self._kept / max(1, self._room)) if self._room is not None else 2
        fitting = [
            count
            for count in range(options.subdivisions, options.batch + 1)
            if options.batch % count == 0 and count >= options.subdivisions * too_much
        ]
        remedy = f"Use --subdivisions {fitting[0]}" if fitting else "Use a smaller width and height, or a larger device"
        problem = f"{self._images} images at once do not fit in the memory of {self._device}. {remedy}."
        return options.problem(problem, "subdivisions")


def _number_in(path: str, pattern: str, unit: int = 1) -> int | None:
    match = re.search(pattern, Path(path).read_text()) if Path(path).exists() else None
    return int(match[1]) * unit if match else None
