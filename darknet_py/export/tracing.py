"""From a torch module to an ONNX model.

torch has two exporters. The one built on TorchScript is deprecated, but many times quicker, which matters because the
tuned path traces each new model. So it is used for as long as torch has it, and its successor after that. The tests run
both.
"""

import tempfile
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..cfg.graph import Graph
from ..errors import DarknetError, needing_extra
from . import libraries
from .respelling import FOR_SUCCESSOR, FOR_TORCHSCRIPT, Respelled

LIBRARIES = ("torch", "onnx", "onnxruntime")  # whose versions shape a traced model
MAX_WEIGHT_BYTES = 2_000_000_000  # a protocol buffer ends at 2 GiB
_exporting = threading.Lock()  # the exporters keep their state in globals

Axes = Mapping[str, Sequence[str | None]]  # for each input, a name for each axis whose length can vary


def require_small_enough(graph: Graph) -> None:
    if 4 * graph.weight_floats > MAX_WEIGHT_BYTES:
        raise DarknetError(
            f"{graph.path}: its weights take {4 * graph.weight_floats:,} bytes, and an ONNX file has room for "
            f"{MAX_WEIGHT_BYTES:,}. Make the net smaller, or run it with darknet_py itself."
        )


def trace(module: nn.Module, examples: Mapping[str, Tensor], outputs: Sequence[str], axes: Axes | None = None) -> Any:
    """An ONNX model with these inputs and outputs. Without `axes`, the first axis of each input can vary."""
    if axes is None:
        axes = {name: ["batch"] for name, example in examples.items() if example.ndim}
    # Files, as bytes in memory would be copied several times.
    with tempfile.TemporaryDirectory() as folder, _exporting, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they speak of the exporters' future, and of lengths that we mean to be fixed
        onnx = libraries.onnx()
        traced, tidied = (str(Path(folder, name)) for name in ("traced.onnx", "tidied.onnx"))
        export = _export_with_torchscript if has_torchscript_exporter() else _export_with_successor
        with torch.inference_mode(False), torch.no_grad(), torch.autocast("cpu", enabled=False):
            export(module, {name: example.clone() for name, example in examples.items()}, outputs, axes, traced)
        libraries.session(traced, tidy_into=tidied)  # works out constants, and folds batch norm
        model = onnx.load(tidied)
    standard = [entry for entry in model.opset_import if not entry.domain]
    del model.opset_import[:], model.graph.value_info[:]
    model.opset_import.extend(standard)
    return model


def trace_function(
    function: Callable[..., Any], examples: Mapping[str, Tensor], outputs: Sequence[str], axes: Axes | None = None
) -> Any:
    """Like `trace`, for a function that has no weights."""
    module = nn.Module()
    module.forward = function
    return trace(module, examples, outputs, axes)


def has_torchscript_exporter() -> bool:
    return find_spec("torch.onnx._internal.torchscript_exporter") is not None


def _export_with_torchscript(
    module: nn.Module, examples: Mapping[str, Tensor], outputs: Sequence[str], axes: Axes, path: str
) -> None:
    torch.onnx.export(
        Respelled(module, FOR_TORCHSCRIPT).eval(),
        tuple(examples.values()),
        path,
        dynamo=False,
        opset_version=17,
        input_names=list(examples),
        output_names=outputs,
        dynamic_axes={name: _by_number(names) for name, names in axes.items()}
        | {name: {0: name} for name in outputs if axes},
    )


def _export_with_successor(
    module: nn.Module, examples: Mapping[str, Tensor], outputs: Sequence[str], axes: Axes, path: str
) -> None:
    with needing_extra("export", "This version of torch's ONNX exporter"):
        import_module("onnxscript")
    # It would take an axis whose example has length 1 to be always 1.
    inputs = [torch.cat([x, x]) if name in axes and len(x) == 1 else x for name, x in examples.items()]
    torch.onnx.export(
        Respelled(module, FOR_SUCCESSOR).eval(),
        tuple(inputs),
        path,
        dynamo=True,
        opset_version=18,  # its oldest
        input_names=list(examples),
        output_names=outputs,
        dynamic_shapes=(tuple(_by_number(axes.get(name, ())) for name in examples),),
        external_data=False,
        verbose=False,
    )


def _by_number(names: Sequence[str | None]) -> dict[int, str]:
    return {axis: name for axis, name in enumerate(names) if name}
