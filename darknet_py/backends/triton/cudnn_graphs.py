"""A convolution, its bias, activations and shortcut as one cuDNN kernel, through the optional cudnn frontend."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from ..eager.convolution import FoldedConvolution
from .layout import ALIGNMENT

_PLANS = 4  # the heuristic's first choices
_ACTIVATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "linear": lambda graph, x: x,
    "leaky": lambda graph, x: graph.leaky_relu(x, 0.1),
    "relu": lambda graph, x: graph.relu(x),
    "swish": lambda graph, x: graph.swish(x),
    "mish": lambda graph, x: graph.mul(x, graph.tanh(graph.softplus(x))),
}


def plans_for(convolution: FoldedConvolution, inputs: list[Tensor], out: Tensor) -> int:
    is_aligned = all(
        x.dtype == out.dtype and x.shape[1] % ALIGNMENT == x.storage_offset() % ALIGNMENT == 0 for x in (*inputs, out)
    )
    is_known = {convolution.spec.activation, convolution.shortcut_activation} <= _ACTIVATIONS.keys()
    return _PLANS if out.is_cuda and is_aligned and is_known and find_spec("cudnn") else 0


def describe(graph: Any, convolution: FoldedConvolution, inputs: list[Tensor], out: Tensor) -> dict[Any, Tensor]:
    """Add the operations to an empty graph, and return the tensor for each of its ends."""
    tensors = (convolution.weight, convolution.bias.view(1, 1, 1, -1).permute(0, 3, 1, 2), *inputs)
    weight, bias, x, *addend = ends = [graph.tensor(list(t.shape), list(t.stride())) for t in tensors]
    window = {"padding": convolution.padding, "stride": convolution.stride, "dilation": convolution.dilation}
    y = _ACTIVATIONS[convolution.spec.activation](graph, graph.bias(graph.conv_fprop(x, weight, **window), bias))
    if addend:
        y = _ACTIVATIONS[convolution.shortcut_activation](graph, graph.add(y, *addend))
    y.set_output(True).set_dim(list(out.shape)).set_stride(list(out.stride()))
    graph.validate()
    return dict(zip((*ends, y), (*tensors, out), strict=True))


def empty_graph(handle: Any) -> Any:
    cudnn = import_module("cudnn")
    types = cudnn.data_type
    return cudnn.pygraph(
        io_data_type=types.HALF, intermediate_data_type=types.FLOAT, compute_data_type=types.FLOAT, handle=handle
    )


def launch(convolution: FoldedConvolution, inputs: list[Tensor], out: Tensor, plan: int) -> Callable[[], None]:
    cudnn, handle = import_module("cudnn"), _handle(out.device)
    graph = empty_graph(handle)
    tensors = describe(graph, convolution, inputs, out)
    graph.build_operation_graph()
    graph.create_execution_plans([cudnn.heur_mode.A])
    graph.build_plan_at_index(plan)
    workspace = out.new_empty(max(1, graph.get_workspace_size_plan_at_index(plan)), dtype=torch.uint8)

    def run() -> None:
        cudnn.set_stream(handle=handle, stream=torch.cuda.current_stream().cuda_stream)
        graph.execute_plan_at_index(tensors, workspace, plan, handle=handle)

    return run


@cache
def _handle(device: torch.device) -> Any:
    with torch.cuda.device(device):
        return import_module("cudnn").create_handle()
