"""Builds one ONNX model from several, which are traced apart and meet by the names of their inputs and outputs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import libraries

Ports = Mapping[str, Sequence[int | str]]  # names and shapes, in which a string names a length that varies


def join(parts: Sequence[Any], outputs: Sequence[str]) -> Any:
    """A model that runs the parts in turn. Its inputs are those that no earlier part gives."""
    onnx = libraries.onnx()
    joined = onnx.helper.make_model(onnx.GraphProto(name="darknet_py"))
    joined.ir_version, joined.opset_import[0].version = 8, max(part.opset_import[0].version for part in parts)
    known: dict[str, Any] = {}
    for part in parts:
        _prefix_inner_names(part.graph, f"{part.graph.output[0].name}/")
        joined.graph.input.extend(port for port in part.graph.input if port.name not in known)
        joined.graph.node.extend(part.graph.node)
        joined.graph.initializer.extend(part.graph.initializer)
        known |= {port.name: port for port in (*part.graph.input, *part.graph.output)}
    joined.graph.output.extend(known[name] for name in outputs)
    return joined


def written(text: str) -> Any:
    """A part in ONNX's own text syntax, for the few operators that torch has no function for."""
    return libraries.onnx().parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}')


def set_values(model: Any, values: Mapping[str, float], can_change: bool) -> None:
    """Give values to those of these inputs that the model has. If they `can_change`, they are only the defaults."""
    graph = model.graph
    for constant in [constant for constant in graph.initializer if constant.name in values]:
        graph.initializer.remove(constant)
    for port in [port for port in graph.input if port.name in values]:
        graph.initializer.append(libraries.onnx().numpy_helper.from_array(np.float32(values[port.name]), port.name))
        graph.input.remove(port)
        if can_change:
            graph.input.append(port)  # after the inputs that must be given


def shape_of(model: Any, output: str) -> list[int]:
    """An output's lengths after the batch."""
    port = next(port for port in model.graph.output if port.name == output)
    return [axis.dim_value for axis in port.type.tensor_type.shape.dim[1:]]


def set_shapes(model: Any, shapes: Ports) -> None:
    """State the shapes of inputs and outputs, of which tracing knows only a part."""
    for port in (*model.graph.input, *model.graph.output):
        if port.name in shapes:
            element = port.type.tensor_type.elem_type
            port.CopyFrom(libraries.onnx().helper.make_tensor_value_info(port.name, element, shapes[port.name]))


def _prefix_inner_names(graph: Any, prefix: str) -> None:
    """So that no two parts use one name for different things."""
    inner = {name for node in graph.node for name in node.output} | {constant.name for constant in graph.initializer}
    inner -= {"", *(port.name for port in (*graph.input, *graph.output))}  # "" is an optional output that is left out
    for constant in graph.initializer:
        constant.name = prefix + constant.name if constant.name in inner else constant.name
    for node in _all_nodes(graph):
        node.name = prefix + (node.name or node.output[0])
        for names in (node.input, node.output):
            names[:] = [prefix + name if name in inner else name for name in names]


def _all_nodes(graph: Any) -> Iterator[Any]:
    """With those in the bodies of loops and branches."""
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _all_nodes(attribute.g)
