"""Before a file is written, ONNX Runtime must get from it what darknet_py gets."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..cfg.graph import Graph
from ..errors import DarknetError
from . import libraries

TOLERANCE = 1e-3


def run(model: Any, inputs: Mapping[str, NDArray[Any]], inner: Sequence[str] = ()) -> list[Any]:
    """The model's outputs, and after them the `inner` tensors of these names."""
    count = len(model.graph.output)
    model.graph.output.extend(libraries.onnx().ValueInfoProto(name=name) for name in inner)
    content = model.SerializeToString()
    del model.graph.output[count:]
    return list(libraries.session(content).run(None, inputs))


def require_equal(graph: Graph, ours: Sequence[ArrayLike], expected: Sequence[ArrayLike]) -> float:
    """Returns the largest difference."""
    error = max(map(difference, ours, expected))
    if error > TOLERANCE:
        raise fault(graph, f"by {error:.1e}")
    return error


def fault(graph: Graph, how: str) -> DarknetError:
    return DarknetError(
        f"{graph.path}: the ONNX model differs from the network {how}, so no file was written. "
        "If the weights are sound, this is a fault in darknet_py: please report it with the cfg."
    )


def difference(ours: ArrayLike, expected: ArrayLike) -> float:
    """The largest: absolute up to 1, and relative beyond. It is infinite for another shape or a NaN."""
    ours, expected = np.asarray(ours), np.asarray(expected)
    if ours.shape != expected.shape:
        return np.inf
    with np.errstate(invalid="ignore"):
        errors = np.where(ours == expected, 0, abs(ours - expected) / abs(expected).clip(min=1))
    return float(np.nan_to_num(errors, nan=np.inf, posinf=np.inf).max(initial=0))
