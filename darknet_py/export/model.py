"""A network as an ONNX file that has been checked against it."""

import copy
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .. import __version__
from ..cfg.graph import Graph
from ..errors import DarknetError
from ..nn.network import Network
from ..ops.resize import usual_fit
from ..utils.files import StrPath, writing
from . import libraries
from .calibration import Calibration, CalibrationImages
from .quantization import quantize
from .suppression import Suppression
from .tracing import require_small_enough, trace

TOLERANCE = 1e-3
_EXAMPLE_BATCH = 2  # not the batch that is traced


class Outcome(NamedTuple):
    error: float  # the largest, in FP32
    agreement: str  # of an int8 file with FP32


class Exported(nn.Module):
    """What the file computes."""

    def __init__(self, network: Network, suppression: Suppression | None = None) -> None:
        super().__init__()
        self.network, self.suppression = network, suppression
        self.outputs = ["boxes", "scores"] if network.graph.heads else ["output"]
        self.outputs += ["detections"] if suppression else []

    def dense(self, images: Tensor) -> tuple[Tensor, ...]:
        return self.network.decode(images) if self.network.graph.heads else self.network.forward(images)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        outputs = self.dense(images)
        return (*outputs, self.suppression(*outputs)) if self.suppression else outputs


def export_onnx(
    network: Network,
    path: StrPath,
    *,
    names: Sequence[str] | None = None,
    nms: float | None = None,
    threshold: float = 0.25,
    calibration: CalibrationImages | None = None,
) -> Outcome:
    """Write the file if it agrees with the network.

    With `nms`, the overlap at which the weaker box is dropped, it also outputs the detections over `threshold`.
    With `calibration`, a folder or list of typical images, its convolutions are then turned to int8.
    """
    graph = network.graph
    require_small_enough(graph)
    samples = None if calibration is None else Calibration(calibration, graph)
    if not _is_ready(network):
        network = copy.deepcopy(network).to("cpu", torch.float32).eval()
    exported = Exported(network, None if nms is None else _suppression(graph, threshold, nms))
    model = trace(exported, {"images": torch.zeros(1, *graph.input)}, exported.outputs)
    images = torch.rand(_EXAMPLE_BATCH, *graph.input, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        expected = exported.dense(images)
    _describe(model, exported, expected, names)
    content = model.SerializeToString()
    error = _largest_error(content, exported, images, expected)
    if not error <= TOLERANCE:
        raise DarknetError(
            f"{graph.path}: the ONNX model differs from the network by {error:.1e}, so {path} was not written. "
            "If the weights are sound, this is a fault in darknet_py: please report it with the cfg."
        )
    agreement = ""
    if samples:
        quantize(model, samples.images())
        content = model.SerializeToString()
        agreement = samples.agreement(exported.dense, _in_onnx_runtime(content))
    with writing(path) as file:
        file.write(content)
    return Outcome(error, agreement)


def _in_onnx_runtime(content: bytes) -> Callable[[Tensor], list[Tensor]]:
    session = libraries.session(content)
    return lambda images: list(map(torch.from_numpy, session.run(None, {"images": images.numpy()})))


def _is_ready(network: Network) -> bool:
    in_place = all(tensor.is_cpu and tensor.dtype == torch.float32 for tensor in network.parameters())
    return in_place and not any(module.training for module in network.modules())


def _suppression(graph: Graph, threshold: float, overlap: float) -> Suppression:
    if not graph.heads:
        raise DarknetError(f"{graph.path}: there is no detection head, so no boxes to suppress. Export without NMS.")
    if not (0 <= threshold <= 1 and 0 <= overlap <= 1):
        raise DarknetError(f"The threshold is {threshold} and the NMS overlap {overlap}. Give fractions from 0 to 1.")
    return Suppression(threshold, overlap, graph.heads[-1].nms_distance_power)


def _describe(model: Any, exported: Exported, examples: Sequence[Tensor], names: Sequence[str] | None) -> None:
    helper, graph = libraries.onnx().helper, exported.network.graph
    shapes = [["batch", *example.shape[1:]] for example in examples] + [["detections", 7]]
    for output, shape in zip(model.graph.output, shapes, strict=False):
        output.CopyFrom(helper.make_tensor_value_info(output.name, output.type.tensor_type.elem_type, shape))
    metadata = {"resize": usual_fit(graph), "dialect": graph.dialect.name}
    if names:
        metadata["names"] = json.dumps(list(names))
    if exported.suppression:
        metadata |= {"threshold": str(exported.suppression.threshold), "nms": str(exported.suppression.overlap)}
    helper.set_model_props(model, metadata)
    model.producer_name, model.producer_version = "darknet_py", __version__


def _largest_error(content: bytes, exported: Exported, images: Tensor, expected: Sequence[Tensor]) -> float:
    outputs = _in_onnx_runtime(content)(images)
    if exported.suppression:  # on the file's own boxes, or rounding could move one across a threshold
        expected = [*expected, exported.suppression.expected(*outputs[:2])]
    return max(map(difference, outputs, expected))


def difference(ours: Tensor, expected: Tensor) -> float:
    """The largest: absolute up to 1, relative beyond. Infinite for another shape or a NaN."""
    if ours.shape != expected.shape:
        return torch.inf
    errors = torch.where(ours == expected, 0, (ours - expected).abs() / expected.abs().clamp(min=1))
    return float(errors.nan_to_num(torch.inf, torch.inf).max()) if errors.numel() else 0
