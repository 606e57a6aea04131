"""Other spellings of the torch operations that an exporter or a runtime lacks, gets wrong or is slow at.

They are swapped in only while a module is traced, so the layers' own code stays plain.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


class Respelled(nn.Module):
    """Runs a module with some torch functions replaced."""

    def __init__(self, module: nn.Module, spellings: dict[Any, Callable[..., Any]]) -> None:
        super().__init__()
        self.module, self.spellings = module, spellings

    def forward(self, *inputs: Tensor) -> Any:
        with _Replacing(self.spellings):
            return self.module(*inputs)


class _Replacing(TorchFunctionMode):
    def __init__(self, spellings: dict[Any, Callable[..., Any]]) -> None:
        super().__init__()
        self.spellings = spellings

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.spellings.get(func, func)(*args, **kwargs or {})


def _shape(x: Tensor) -> tuple[Any, ...]:
    """The tracer would record every length as a computation, though only the batch varies."""
    return (*x.shape[:1], *map(int, x.shape[1:]))


def _interpolate(x: Tensor, size: Sequence[int], mode: str, **options: Any) -> Tensor:
    """For whole factors the two nearest modes are the same."""
    factors = [new / old for new, old in zip(size, _shape(x)[2:], strict=True)]
    if mode == "nearest-exact" and all(factor.is_integer() for factor in factors):
        return F.interpolate(x, scale_factor=factors, mode="nearest")
    return F.interpolate(x, size, mode=mode, **options)


def _avg_pool2d(x: Tensor, size: int, *arguments: Any, divisor_override: int | None = None, **options: Any) -> Tensor:
    """The exporter ignores the divisor."""
    means = F.avg_pool2d(x, size, *arguments, **options)
    return means * (size * size / divisor_override) if divisor_override else means


def _as_reshape(operation: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, *arguments: x.reshape(-1, *_shape(operation(x, *arguments))[1:])


def _getitem(x: Tensor, index: Any) -> Tensor:
    """The exporter spells indexing by several tensors with a copy of the whole of `x`."""
    if not (isinstance(index, tuple) and all(getattr(part, "dtype", None) == torch.int64 for part in index)):
        return x[index]
    flat, lengths = index[0], _shape(x)
    for part, length in zip(index[1:], lengths[1:], strict=False):
        flat = flat * length + part
    return x.reshape(-1, *lengths[len(index) :]).index_select(0, flat)


def _nonzero(x: Tensor, as_tuple: bool = False) -> Any:
    indices = x.nonzero()
    return tuple(indices.transpose(0, 1).select(0, axis) for axis in range(x.ndim)) if as_tuple else indices


def _chunk(x: Tensor, chunks: int, axis: int) -> Sequence[Tensor]:
    return torch.split(x, [int(part.shape[axis]) for part in x.chunk(chunks, axis)], axis)


def _pad(x: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """OpenCV 5 pads at most five axes. With more, we only ever add zeros at the ends."""
    if x.ndim <= 5 or any(pad[::2]) or mode != "constant" or value:
        return F.pad(x, pad, mode, value)
    for axis, count in zip(reversed(range(x.ndim)), pad[1::2], strict=False):
        x = torch.cat([x, *[torch.zeros_like(x.narrow(axis, 0, 1))] * count], axis) if count else x
    return x


def _scatter_reduce(start: Tensor, axis: int, index: Tensor, values: Tensor, reduction: str) -> Tensor:
    """OpenCV 5 scatters only into a tensor at least as long as the values."""
    axis, length = axis % start.ndim, int(start.shape[axis])
    longer = start.index_select(axis, torch.arange(max(length, int(values.shape[axis]))).clip(max=length - 1))
    scatter = torch.scatter_reduce if torch.compiler.is_exporting() else _PlainScatter.apply
    return scatter(longer, axis, index, values, reduction).narrow(axis, 0, length)


class _PlainScatter(torch.autograd.Function):
    """The TorchScript exporter wraps this operator in branches, on which OpenCV 5 fails."""

    @staticmethod
    def forward(context: Any, *arguments: Any) -> Tensor:
        return torch.scatter_reduce(*arguments)

    @staticmethod
    def symbolic(graph: Any, start: Any, axis: int, index: Any, values: Any, reduction: str) -> Any:
        name = {"sum": "add", "amax": "max"}[reduction]
        return graph.op("ScatterElements", start, index, values, axis_i=axis, reduction_s=name)


_FOR_BOTH_EXPORTERS: dict[Any, Callable[..., Any]] = {
    F.interpolate: _interpolate,
    F.pad: _pad,
    Tensor.scatter_reduce: _scatter_reduce,
    F.avg_pool2d: _avg_pool2d,
    torch.addcmul: lambda offset, x, factor: x * factor + offset,
    Tensor.isfinite: lambda x: x.abs() < torch.inf,
}
FOR_TORCHSCRIPT: dict[Any, Callable[..., Any]] = {
    **_FOR_BOTH_EXPORTERS,
    Tensor.shape.__get__: _shape,  # type: ignore[attr-defined]
    Tensor.mT.__get__: lambda x: x.transpose(-1, -2),  # type: ignore[attr-defined]
    Tensor.chunk: _chunk,
    Tensor.unbind: lambda x, axis=0: [x.select(axis, index) for index in range(int(x.shape[axis]))],
    Tensor.nonzero: _nonzero,
    Tensor.__getitem__: _getitem,
    **{operation: _as_reshape(operation) for operation in (Tensor.flatten, Tensor.unflatten, torch.unflatten)},
}
FOR_SUCCESSOR: dict[Any, Callable[..., Any]] = {
    **_FOR_BOTH_EXPORTERS,
    # We divide only lengths, which are never negative. OpenCV 5 cannot run the exporter's test of their signs.
    Tensor.__floordiv__: lambda x, divisor: torch.div(x, divisor, rounding_mode="trunc"),
}
