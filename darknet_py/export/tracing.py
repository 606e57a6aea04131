"""From a torch function to an ONNX graph.

This uses torch's TorchScript exporter. The one built on torch.export takes some twenty times as long, which the tuned
path would pay for each new model.
"""

import tempfile
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..cfg.graph import Graph
from ..errors import DarknetError
from . import libraries

LIBRARIES = ("torch", "onnx", "onnxruntime")  # whose versions shape a traced model
OPSET = 17
MAX_WEIGHT_BYTES = 2_000_000_000  # a protocol buffer ends at 2 GiB
_exporting = threading.Lock()  # the exporter keeps its state in globals


def require_small_enough(graph: Graph) -> None:
    if 4 * graph.weight_floats > MAX_WEIGHT_BYTES:
        raise DarknetError(
            f"{graph.path}: its weights take {4 * graph.weight_floats:,} bytes, and an ONNX file has room for "
            f"{MAX_WEIGHT_BYTES:,}. Make the net smaller, or run it with darknet_py itself."
        )


def trace(module: nn.Module, examples: Mapping[str, Tensor], outputs: Sequence[str]) -> Any:
    """An ONNX model with these inputs and outputs. Only the first axis of each can vary."""
    onnx = libraries.onnx()
    with tempfile.TemporaryDirectory() as folder:  # files, as bytes in memory would be copied several times
        traced, tidied = (str(Path(folder, name)) for name in ("traced.onnx", "tidied.onnx"))
        _export(module, examples, outputs, traced)
        libraries.session(traced, tidy_into=tidied)  # works out constants, and folds batch norm
        model = onnx.load(tidied)
    standard = [entry for entry in model.opset_import if not entry.domain]
    del model.opset_import[:], model.graph.value_info[:]
    model.opset_import.extend(standard)
    return model


def _export(module: nn.Module, examples: Mapping[str, Tensor], outputs: Sequence[str], path: str) -> None:
    with _exporting, torch.inference_mode(False), torch.no_grad(), torch.autocast("cpu", enabled=False):
        ignore_expected_warnings()
        torch.onnx.export(
            _Portable(module).eval(),
            tuple(example.clone() for example in examples.values()),
            path,
            dynamo=False,
            opset_version=OPSET,
            input_names=list(examples),
            output_names=outputs,
            dynamic_axes={name: {0: "batch"} for name, example in examples.items() if example.ndim}
            | {name: {0: name} for name in outputs},
        )


def ignore_expected_warnings() -> None:
    """Narrow and lasting filters, since catch_warnings would disturb other threads."""
    warnings.filterwarnings("ignore", category=torch.jit.TracerWarning, module=r"darknet_py\.")  # type: ignore[attr-defined]
    warnings.filterwarnings("ignore", category=DeprecationWarning, module=r"darknet_py\.export\.|torch\.(onnx|jit)")
    warnings.filterwarnings("ignore", r"`torch\.jit\.\w+` is deprecated", FutureWarning)
    warnings.filterwarnings("ignore", "Constant folding - Only steps=1")


class _Portable(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, *inputs: Tensor) -> Any:
        with _Respelling():
            return self.module(*inputs)


class _Respelling(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _RESPELLED.get(func, func)(*args, **kwargs or {})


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


# Operations that the exporter lacks, gets wrong or spells at length.
_RESPELLED: dict[Any, Callable[..., Any]] = {
    Tensor.shape.__get__: _shape,  # type: ignore[attr-defined]
    Tensor.mT.__get__: lambda x: x.transpose(-1, -2),  # type: ignore[attr-defined]
    F.interpolate: _interpolate,
    F.avg_pool2d: _avg_pool2d,
    torch.addcmul: lambda offset, x, factor: x * factor + offset,
    Tensor.chunk: _chunk,
    Tensor.unbind: lambda x, axis=0: [x.select(axis, index) for index in range(int(x.shape[axis]))],
    Tensor.isfinite: lambda x: x.abs() < torch.inf,
    Tensor.nonzero: _nonzero,
    Tensor.__getitem__: _getitem,
    **{operation: _as_reshape(operation) for operation in (Tensor.flatten, Tensor.unflatten, torch.unflatten)},
}
