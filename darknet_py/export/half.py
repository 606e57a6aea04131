"""FP16 weights, which halve a file. The arithmetic stays FP32, so every runtime takes it and nothing overflows."""

from typing import Any

import numpy as np

from . import libraries

_WEIGHTED = ("Conv", "Gemm", "MatMul")


def halve_weights(model: Any) -> None:
    """Store the weights of convolutions and connected layers in 16 bits, each with a node that widens them again."""
    onnx, graph = libraries.onnx(), model.graph
    weight_names = {node.input[1] for node in graph.node if node.op_type in _WEIGHTED}
    for constant in graph.initializer:
        values = onnx.numpy_helper.to_array(constant)
        if constant.name in weight_names and _fits(values):
            name, half_name = constant.name, f"{constant.name}.fp16"
            constant.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float16), half_name))
            graph.node.insert(0, onnx.helper.make_node("Cast", [half_name], [name], to=onnx.TensorProto.FLOAT))


def _fits(values: Any) -> bool:
    """Folding batch norm can make weights too large for FP16, or all so small that they lose their digits."""
    limits = np.finfo(np.float16)
    return bool(limits.smallest_normal <= np.abs(values).max() <= limits.max)
