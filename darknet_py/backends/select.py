"""Runs a graph's program on the chosen device, at a precision that its numbers fit."""

import ctypes
import logging
import platform
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ..cfg.graph import Graph
from ..errors import DarknetError, needing_extra, warn
from ..export.calibration import Calibration, require_int8_with_calibration
from ..weights import Weights
from . import forking
from .cuda_graph.replay import Forward, Replayer
from .eager.backend import EagerBackend, OutOfRange
from .openvino.backend import OpenVinoBackend, limit_torch_threads
from .rewrite import rewrite
from .triton import is_opted_in
from .upgrade import Extras, Upgrade, compile_int8

if TYPE_CHECKING:
    from .triton.backend import FusedEngine

FLOATS = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
PRECISIONS = (*FLOATS, "int8")


def choose_device(device: str | torch.device | None, precision: str | None = None) -> torch.device:
    name = str(device) if device is not None else "cuda" if precision != "int8" and torch.cuda.is_available() else "cpu"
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


def _return_freed_memory() -> None:
    """A build leaves several copies of the weights in glibc's hands."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def cpu_gains_from_bf16() -> bool:
    features = torch.cpu.get_capabilities()
    return any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))  # the last is ARM's


def _choose_precision(precision: str | None, device: torch.device, is_calibrated: bool) -> str:
    precision = precision or ("fp16" if device.type == "cuda" else "fp32")
    if precision not in PRECISIONS:
        raise DarknetError(f"The precision {precision!r} is not supported. Choose from: {', '.join(PRECISIONS)}.")
    if precision == "int8" and device.type != "cpu":
        raise DarknetError(f"int8 runs on the CPU, not on {device}. Choose fp16 there, or the device cpu.")
    require_int8_with_calibration(precision, is_calibrated)
    if precision == "bf16" and device.type == "cpu" and not cpu_gains_from_bf16():
        warn("This CPU has no BF16 instructions, so bf16 would not be faster. The net runs in FP32; int8 may help.")
        return "fp32"
    return precision


class Runner:
    """From a channels-last batch to what the heads read, or to the output if there is no head.

    On a CPU it starts in torch, and moves to OpenVINO if that is installed and the work goes on.
    """

    def __init__(
        self,
        graph: Graph,
        weights: Weights,
        device: torch.device,
        precision: str | None,
        calibration: Calibration | None = None,
        extras: Extras | None = None,
    ) -> None:
        self.device, self.precision = device, _choose_precision(precision, device, calibration is not None)
        self.agreement = ""  # of int8 with FP32
        self.fused: FusedEngine | None = None
        self._graph, self._plan = graph, rewrite(graph)
        self._spare_weights: Weights | None = None
        self._upgrade: Upgrade | None = None
        self._forward: Forward
        extras = extras or Extras()
        _keep_freed_memory()
        forking.guard()
        if calibration:
            self._forward, self.agreement = compile_int8(graph, weights, calibration, extras)
            logging.getLogger(__name__).info(self.agreement)
            return
        try:
            self._forward = self._program(weights, self.precision)
        except OutOfRange:
            self._fall_back(weights)
        if self.precision == "fp16":
            self._spare_weights = weights
        elif device.type == "cpu":
            self._upgrade = Upgrade(graph, weights, self.precision, self._forward, extras)

    @property
    def compiled(self) -> OpenVinoBackend | None:
        forward = self._fastest()
        return forward if isinstance(forward, OpenVinoBackend) else None

    @property
    def backend(self) -> str:
        return "OpenVINO" if self.compiled else "torch"

    def __call__(self, images: Tensor) -> list[Tensor]:
        weights = self._spare_weights  # read first: another thread may fall back meanwhile
        forward, upgrade = self._fastest(), self._upgrade
        if isinstance(forward, OpenVinoBackend):
            return list(forward(images))
        with upgrade.counting(len(images)) if upgrade else nullcontext():
            *outputs, overflowed = forward(images)
        if weights and overflowed:
            self._fall_back(weights)
            *outputs, _ = self._forward(images)
        return outputs

    @contextmanager
    def inference(self) -> Iterator[None]:
        """The settings for a call, and for the torch work that prepares its input and decodes its result."""
        with (
            torch.inference_mode(),
            torch.autocast(self.device.type, enabled=False),
            limit_torch_threads() if self.compiled else nullcontext(),
        ):
            yield

    def expect(self, images: int) -> None:
        """Tell the size of a job, so that a short one starts no build."""
        if upgrade := self._upgrade:
            upgrade.images_to_come = images

    def warm_up(self) -> None:
        if upgrade := self._upgrade:
            upgrade.finish()
        if self.fused:
            self.fused.calls_before_tuning = 0
        self._fastest()

    def _fastest(self) -> Forward:
        if (upgrade := self._upgrade) and upgrade.is_finished:  # letting go of it frees the first path's weights
            self._forward, self._upgrade = upgrade.compiled or self._forward, None
            del upgrade
            _return_freed_memory()
        return self._forward

    def _program(self, weights: Weights, precision: str) -> Forward:
        program = EagerBackend(self._plan, weights, self.device, FLOATS[precision])
        if precision == "fp16" and is_opted_in(self.device):
            with needing_extra("gpu", "The fused engine"):
                from .triton.backend import FusedEngine

            self.fused = FusedEngine(self._graph, program, Replayer(program))
            return self.fused
        return Replayer(program) if self.device.type == "cuda" else program

    def _fall_back(self, weights: Weights) -> None:
        self._forward = self._program(weights, "fp32")
        self._spare_weights = self.fused = None
        self.precision = "fp32"
        warn(f"{self._graph.path}: this net's numbers do not fit FP16, so it runs in FP32.")
