"""`export_onnx`: a network as an ONNX file that has been checked against it."""

import copy
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .. import __version__
from ..io import kinds
from ..io.names import choose_names
from ..io.outputs import save
from ..nn.network import Network
from ..utils.files import StrPath
from . import libraries
from .calibration import Calibration, CalibrationImages
from .checking import difference, require_equal, run
from .end_to_end import Scoring, end_to_end_classifier, end_to_end_detector
from .half import halve_weights
from .joining import set_shapes, set_values
from .quantization import quantize
from .settings import Settings, checked_settings
from .suppression import with_suppression
from .tracing import require_small_enough, trace


class Outcome(NamedTuple):
    error: float  # the largest difference from the network, in FP32
    agreement: str  # for fp16 and int8, a sentence on how far that moves the results
    path: Path  # where the file is, which differs from the path given if that held something else


def export_onnx(
    network: Network,
    path: StrPath,
    *,
    end_to_end: bool = False,
    names: StrPath | Sequence[str] | None = None,
    nms: float | None = None,
    threshold: float = 0.25,
    fit: str | None = None,
    precision: str | None = None,
    calibration: CalibrationImages | None = None,
) -> Outcome:
    """Write the network as an ONNX file, if ONNX Runtime gets the same results from it.

    The file takes a batch of float images of the network's size, and gives every box with its scores. With `nms`, the
    IoU above which the weaker of two boxes is dropped, it also gives the detections over `threshold`.

    With `end_to_end`, it takes one uint8 image of any size and gives what Detector or Classifier gives. `fit` is
    "letterbox", "stretch" or, for a classifier, "crop", in place of Darknet's choice.

    `names` is a .names file or a list. `precision` is "fp32", "fp16" (for the weights), or "int8", which needs a folder
    or list of typical images as `calibration`.
    """
    graph = network.graph
    require_small_enough(graph)
    settings = checked_settings(graph, end_to_end, nms, threshold, fit, precision, calibration is not None)
    metadata = settings.as_metadata(graph)
    if names is not None or end_to_end:
        metadata["names"] = json.dumps(class_names(network, names, end_to_end)[0])
    samples = None if calibration is None else Calibration(calibration, graph, settings.fit)

    model, error, agreement = _network_model(_for_inference(network), settings, samples)
    if end_to_end:
        model = (end_to_end_detector if graph.heads else end_to_end_classifier)(model, graph, settings)
    elif nms is not None:
        model = with_suppression(model, graph, settings)
    libraries.onnx().helper.set_model_props(model, metadata)
    model.producer_name, model.producer_version = "darknet_py", __version__
    written = save(path, kinds.ONNX, model.SerializeToString(), inputs=[graph.path, network.weights_path])
    return Outcome(error, agreement, written)


def class_names(
    network: Network, names: StrPath | Sequence[str] | None, end_to_end: bool
) -> tuple[tuple[str, ...], str]:
    """The names that Detector or Classifier would use, and where they came from."""
    graph, output = network.graph, network.graph.output_layer.shape
    classes = graph.classes if graph.heads else output.size if end_to_end else output.channels
    return choose_names(names, classes, graph.path, network.weights_path or graph.path, graph.is_classifier)


class Decoded(nn.Module):
    """Every box and its scores, or the one output of a network that has no detection head."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return self.network.decode(images) if self.network.graph.heads else self.network.forward(images)


def _for_inference(network: Network) -> Network:
    in_place = all(tensor.is_cpu and tensor.dtype == torch.float32 for tensor in network.parameters())
    if in_place and not any(module.training for module in network.modules()):
        return network
    return copy.deepcopy(network).to("cpu", torch.float32).eval()


@torch.no_grad()
def _network_model(network: Network, settings: Settings, samples: Calibration | None) -> tuple[Any, float, str]:
    """The part of the file that has the weights, with Outcome's error and agreement."""
    graph = network.graph
    module: nn.Module = Decoded(network)
    outputs, thresholds = ["boxes", "scores"] if graph.heads else ["output"], {}
    if settings.end_to_end and graph.heads:
        module, outputs = Scoring(network), ["input_boxes", "scores"]
        # At a threshold of 0, rounding cannot decide whether a box is compared.
        thresholds = {"threshold": 0.0} | ({"hier_thresh": settings.hier_thresh} if graph.tree else {})
    more_inputs = {name: torch.tensor(value) for name, value in thresholds.items()}

    def in_fp32(images: Tensor) -> Any:
        return module(images, *more_inputs.values())

    model = trace(module, {"images": torch.zeros(1, *graph.input)} | more_inputs, outputs)
    set_values(model, thresholds, can_change=True)
    noise = torch.rand(2, *graph.input, generator=torch.Generator().manual_seed(0))  # not the batch that was traced
    expected = in_fp32(noise)
    set_shapes(model, {name: ["batch", *output.shape[1:]] for name, output in zip(outputs, expected, strict=True)})
    error = require_equal(graph, run(model, {"images": noise.numpy()}), expected)
    agreement = ""
    if settings.precision == "fp16":
        halve_weights(model)
        moved = max(map(difference, run(model, {"images": noise.numpy()}), expected))
        agreement = f"With FP16 weights, it matches the network to {moved:.1e}."
    if samples:
        quantize(model, samples.images(), portable=True)
        session = libraries.session(model.SerializeToString())
        agreement = samples.agreement(
            in_fp32, lambda images: list(map(torch.from_numpy, session.run(None, {"images": images.numpy()})))
        )
    return model, error, agreement
