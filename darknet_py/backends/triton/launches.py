"""The ways to run one step, from given tensors into a given one."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from ...cfg.layers.base import Layer
from ...cfg.layers.pooling import Maxpool
from ...cfg.layers.resample import Upsample
from ...nn.wiring import Operation
from ..eager.convolution import FoldedConvolution
from . import cudnn_graphs, kernels
from .activations import ACTIVATIONS

Launch = Callable[[], object]
KernelCandidate = tuple[str, Callable[[], Launch]]  # its name, and what builds it
PLAIN = "plain"
# Pixels, filters and depth of a block; warps; stages.
_TILINGS = ((16, 32, 64, 2, 4), (32, 64, 64, 4, 4), (64, 64, 64, 4, 4), (128, 64, 32, 4, 4), (128, 128, 64, 8, 3))
_VALUES_PER_BLOCK = 2048


def candidates_for(layer: Layer, operation: Operation, inputs: list[Tensor], out: Tensor) -> Iterator[KernelCandidate]:
    """The plain one comes first."""
    yield PLAIN, lambda: lambda: out.copy_(operation(*[_as_input(x, out.dtype) for x in inputs]))
    x = inputs[0]
    if isinstance(operation, FoldedConvolution):
        yield from _convolutions(operation, inputs, out)
    elif x.dtype == torch.uint8:
        return
    elif isinstance(layer, Maxpool) and not (layer.maxpool_depth or layer.antialiasing):
        window: dict[str, Any] = {"SIZE": layer.size, "STRIDE_Y": layer.stride_y, "STRIDE_X": layer.stride_x}
        yield "triton", partial(slide, x, out, BORDER=layer.padding // 2, **window)
    elif isinstance(layer, Upsample) and layer.stride > 0 and layer.scale == 1:
        yield "triton", partial(slide, x, out, ZOOM=layer.stride)


def slide(x: Tensor, out: Tensor, operands: tuple[Tensor | None, ...] = (None,) * 3, **settings: Any) -> Launch:
    """Without settings, a copy."""
    channels = min(64, next_power_of_2(out.shape[1]))
    blocks = {"CHANNELS": out.shape[1], "BLOCK_CHANNELS": channels, "BLOCK_PIXELS": _VALUES_PER_BLOCK // channels}
    settings = _geometry(x, out) | {"ZOOM": 1} | blocks | settings
    grid = cdiv(settings["PIXELS"], blocks["BLOCK_PIXELS"]), cdiv(out.shape[1], channels)
    return partial(kernels.slide[grid], x, *operands, out, **settings)


def _convolutions(convolution: FoldedConvolution, inputs: list[Tensor], out: Tensor) -> Iterator[KernelCandidate]:
    spec, (x, addend, *_) = convolution.spec, (*inputs, None)
    assert x is not None
    if addend is not None and addend.dtype == torch.uint8:
        return
    for number in range(cudnn_graphs.plans_for(convolution, inputs, out)):
        yield f"cudnn {number}", partial(cudnn_graphs.launch, convolution, inputs, out, number)
    if not {spec.activation, convolution.shortcut_activation} <= set(ACTIVATIONS):
        return
    settings = {
        "SIZE": spec.size,
        "STRIDE_Y": spec.stride_y,
        "STRIDE_X": spec.stride_x,
        "BORDER": spec.border,
        "SPACING": spec.spacing,
        "ADDEND_PITCH": 0 if addend is None else addend.stride(3),
        "FIRST": spec.activation,
        "SECOND": convolution.shortcut_activation,
    }
    channels, filters = spec.input.channels // spec.groups, spec.filters // spec.groups
    if channels == filters == 1 and x.dtype != torch.uint8:
        weight = convolution.weight.permute(1, 2, 3, 0).contiguous()
        yield "triton", partial(slide, x, out, (weight, convolution.bias, addend), **settings)
        return
    weight = convolution.weight.permute(0, 2, 3, 1).contiguous()
    settings = _geometry(x, out) | settings | {"CHANNELS": channels, "FILTERS": filters}
    settings["SCALE"] = 1 / 255 if x.dtype == torch.uint8 else 1.0

    def tiled(pixels: int, columns: int, depth: int, warps: int, stages: int) -> Launch:
        columns, depth = _at_most(columns, filters), _at_most(depth, channels if channels >= 16 else spec.fan_in)
        grid = cdiv(settings["PIXELS"], pixels) * cdiv(filters, columns), spec.groups
        blocks = {"BLOCK_PIXELS": pixels, "BLOCK_FILTERS": columns, "BLOCK_DEPTH": depth}
        operands = (x, weight, convolution.bias, addend, out)
        return partial(kernels.convolve[grid], *operands, **settings, **blocks, num_warps=warps, num_stages=stages)

    for tiling in _TILINGS:
        yield f"triton {'x'.join(map(str, tiling))}", partial(tiled, *tiling)


def _at_most(block: int, needed: int) -> int:
    """A matrix product's sides are at least 16."""
    return max(16, min(block, int(next_power_of_2(needed))))


def _geometry(x: Tensor, out: Tensor) -> dict[str, Any]:
    return {
        "PIXELS": out.numel() // out.shape[1],
        "HEIGHT": x.shape[2],
        "WIDTH": x.shape[3],
        "PITCH": x.stride(3),
        "OUT_HEIGHT": out.shape[2],
        "OUT_WIDTH": out.shape[3],
        "OUT_PITCH": out.stride(3),
        "ADDEND_PITCH": 0,
        "SIZE": 1,
        "STRIDE_Y": 1,
        "STRIDE_X": 1,
        "BORDER": 0,
        "SPACING": 1,
        "FIRST": "linear",
        "SECOND": "linear",
    }


def _as_input(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x.to(dtype) / 255 if x.dtype == torch.uint8 else x
