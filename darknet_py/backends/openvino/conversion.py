"""Traces each stage of a model from torch to ONNX, and compiles it with OpenVINO. This runs in the child process."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ...cfg.graph import Graph
from ...export import libraries
from ...export.calibration import Calibration
from ...export.quantization import quantize
from ...export.tracing import Axes, require_small_enough, trace, trace_function
from ...nn.network import Network
from ...nn.wiring import Wiring
from ...weights import Weights
from .. import cache
from ..devices import is_x86
from ..eager.decoder import Decoder
from ..model import Model
from ..proof import Disagreement, require_close
from ..rewrite import rewrite
from .backend import ARITHMETIC, OpenVinoBackend
from .layout import rewrite_splits
from .request import compile_to_bytes, core
from .resampler import resampling_model
from .winograd import rewrite_as_winograd

_ALL_FIXED: Axes = {}  # every stage takes one image, as OpenVINO's code is fastest for fixed shapes


class Trunk(nn.Module):
    """The plain network, up to what the heads read."""

    def __init__(self, graph: Graph, weights: Weights) -> None:
        super().__init__()
        self.network = Network(graph, weights)
        self.wiring = Wiring({layer.index: layer.sources for layer in graph.layers}, rewrite(graph).outputs)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return self.wiring.run(self.network.layers, images)

    def decoded(self, outputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """All boxes and their scores, or a classifier's output."""
        graph, layers = self.network.graph, self.network.layers
        by_head = [layers[head.index].decode(x, graph.input[1:]) for head, x in zip(graph.heads, outputs, strict=False)]
        return [torch.cat(parts, 1) for parts in zip(*by_head, strict=True)] or outputs

    def as_onnx(self, calibration: Calibration | None = None) -> bytes:
        require_small_enough(self.network.graph)
        examples = {"images": torch.zeros(1, *self.network.graph.input)}
        model = trace(self, examples, [f"layer{index}" for index in self.wiring.outputs], axes=_ALL_FIXED)
        if calibration:
            quantize(model, calibration.images())
        return bytes(model.SerializeToString())


@torch.no_grad()
def convert(model: Model, folder: Path, tolerance: float) -> None:
    """Write a file for each stage, under the name that OpenVinoBackend knows it by."""
    trunk = Trunk(model.graph, model.weights)
    onnx_model = trunk.as_onnx(model.calibration)
    noise = torch.rand(1, *model.input, generator=torch.Generator().manual_seed(0))
    expected = trunk(noise)

    def save_network(network: Any) -> None:
        if not model.calibration:
            rewrite_splits(network)
        cache.write_checked(folder / "network", compile_to_bytes(_channels_last(network), ARITHMETIC[model.precision]))

    cache.write_checked(folder / "resize", compile_to_bytes(resampling_model(model.input)))
    for name, stage in _decoding_stages(model.graph, expected).items():
        cache.write_checked(folder / name, compile_to_bytes(stage))
    # Winograd rounds more than a plain convolution does, and ARM's library has its own.
    if model.precision == "fp32" and is_x86() and rewrite_as_winograd(network := core().read_model(onnx_model)):
        save_network(network)
        with suppress(Disagreement):
            return require_close(OpenVinoBackend.from_folder(model, folder).forward(noise.numpy()), expected, tolerance)
    save_network(core().read_model(onnx_model))
    if model.calibration:
        int8 = OpenVinoBackend.from_folder(model, folder)
        sentence = model.calibration.agreement(
            lambda images: trunk.decoded(trunk(images)),
            lambda images: trunk.decoded(list(map(torch.from_numpy, int8.forward(images.numpy())))),
        )
        cache.write_checked(folder / "agreement", sentence.encode())


def _decoding_stages(graph: Graph, outputs: Sequence[Tensor]) -> dict[str, Any]:
    decoder = Decoder(graph)
    if graph.is_classifier:
        return {"probabilities": _traced(decoder.probabilities, outputs)}
    return {
        "all_rows": _traced(decoder.all_rows, outputs, len(outputs)),
        "last_output": _traced(decoder.last_output, outputs[-1:]),
        "likely_rows": _traced(
            lambda heads, threshold, hier_thresh: decoder.likely_rows(heads, threshold, hier_thresh)[1],
            outputs,
            threshold=torch.zeros(1),
            hier_thresh=torch.zeros(1),
        ),
    }


def _traced(function: Callable[..., Any], outputs: Sequence[Tensor], results: int = 1, **settings: Tensor) -> Any:
    """A function of the network's outputs and of some settings, as a model that takes the outputs channels-last."""

    def stage(*inputs: Tensor) -> Any:
        return function([x.permute(0, 3, 1, 2) for x in inputs[: len(outputs)]], *inputs[len(outputs) :])

    examples = {f"output{index}": x.permute(0, 2, 3, 1).contiguous() for index, x in enumerate(outputs)} | settings
    onnx_model = trace_function(stage, examples, [f"result{index}" for index in range(results)], axes=_ALL_FIXED)
    return core().read_model(onnx_model.SerializeToString())


def _channels_last(model: Any) -> Any:
    library = libraries.openvino()
    steps = library.preprocess.PrePostProcessor(model)
    for port in (steps.input(), *map(steps.output, range(len(model.outputs)))):
        port.tensor().set_layout(library.Layout("NHWC"))
        port.model().set_layout(library.Layout("NCHW"))
    return steps.build()
