"""Runs a graph's program on the chosen device, at a precision that its numbers fit."""

import torch
from torch import Tensor

from ..cfg.graph import Graph
from ..errors import DarknetError, warn
from ..weights import Weights
from .program import OutOfRange, Program
from .replay import Forward, Replayer
from .rewrite import rewrite

PRECISIONS = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def choose_device(device: str | torch.device | None) -> torch.device:
    name = str(device) if device is not None else "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device(name)
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name == "cuda" and gpus:
        return torch.device(name, torch.cuda.current_device())
    if name not in gpus:
        raise DarknetError(f"This PyTorch has no device {name!r} here. Choose from: {', '.join(['cpu', *gpus])}.")
    return torch.device(name)


def _keep_freed_memory() -> None:
    """Stop glibc from returning each frame's tensors to the kernel, and faulting them in again for the next.

    It keeps up to twice the largest block that was ever freed, counting blocks of at most 32 MB (see mallopt(3)).
    """
    torch.empty(31 << 20, dtype=torch.uint8, device="cpu")


class Runner:
    def __init__(self, graph: Graph, weights: Weights, device: torch.device, precision: str | None) -> None:
        precision = precision or ("fp16" if device.type == "cuda" else "fp32")
        if precision not in PRECISIONS:
            raise DarknetError(f"The precision {precision!r} is not supported. Choose from: {', '.join(PRECISIONS)}.")
        _keep_freed_memory()
        self.device = device
        self.precision = precision
        self._path = graph.path
        self._plan = rewrite(graph)
        try:
            self._forward = self._compile(weights, precision)
        except OutOfRange:
            self._fall_back(weights)
        self._spare_weights = weights if self.precision == "fp16" else None

    def __call__(self, images: Tensor) -> list[Tensor]:
        weights = self._spare_weights  # read first: another thread may fall back meanwhile
        *outputs, overflowed = self._forward(images)
        if weights and overflowed:
            self._fall_back(weights)
            *outputs, _ = self._forward(images)
        return outputs

    def _compile(self, weights: Weights, precision: str) -> Forward:
        program = Program(self._plan, weights, self.device, PRECISIONS[precision])
        return Replayer(program) if self.device.type == "cuda" else program

    def _fall_back(self, weights: Weights) -> None:
        self._forward = self._compile(weights, "fp32")
        self._spare_weights = None
        self.precision = "fp32"
        warn(f"{self._path}: this net's numbers do not fit FP16, so it runs in FP32.")
