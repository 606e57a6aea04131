"""The layers into which OpenCV's importer splits a cfg. Scripts pick outputs by their names and ids."""

from collections.abc import Iterator
from typing import NamedTuple

from ...cfg.graph import Graph
from ...cfg.layers.base import Activated, Layer
from ...cfg.layers.heads import Head, Region
from ...cfg.layers.route import Route

# OpenCV's stem and type for a kind of section. Those that it cannot read keep their own name.
_SECTIONS = {
    "convolutional": ("conv", "Convolution"),
    "connected": ("fullyConnected", "InnerProduct"),
    "maxpool": ("pool", "Pooling"),
    "avgpool": ("avgpool", "Pooling"),
    "softmax": ("softmax", "Softmax"),
    "dropout": ("identity", "Identity"),
    "cost": ("identity", "Identity"),
    "reorg": ("reorg", "Reorg"),
    "shortcut": ("shortcut", "Eltwise"),
    "sam": ("sam", "Eltwise"),
    "scale_channels": ("scale_channels", "Scale"),
    "upsample": ("upsample", "Resize"),
    "crop": ("crop", "Slice"),
}
_ACTIVATIONS = {"leaky": "ReLU", "relu": "ReLU", "logistic": "Sigmoid", "tanh": "TanH"}


class NamedLayer(NamedTuple):
    name: str
    type: str
    spec: Layer | None = None  # the Darknet layer that it is a part of
    is_whole: bool = False  # its output is that layer's


def named_layers(graph: Graph) -> list[NamedLayer]:
    """By OpenCV's id."""
    named = [NamedLayer("_input", "")]
    number = 0
    for layer in graph.layers:
        *parts, last = _parts(layer, number)
        named += [*(NamedLayer(*part, layer) for part in parts), NamedLayer(*last, layer, True)]
        number += 2 if last[0].startswith("adjust_crop") else 1
    return named


def _parts(layer: Layer, number: int) -> Iterator[tuple[str, str]]:
    if isinstance(layer, Head):
        yield f"permute_{number}", "Permute"
        yield "detection_out" if isinstance(layer, Region) else f"{layer.kind}_{number}", "Region"
        return
    stem, kind = _SECTIONS.get(layer.kind, (layer.kind, layer.kind))
    if isinstance(layer, Route):
        kind = "Concat" if len(layer.sources) > 1 else "Slice" if layer.groups > 1 else "Identity"
        stem = kind.lower()
    yield f"{stem}_{number}", kind
    if getattr(layer, "batch_normalize", False):
        yield f"bn_{number}", "BatchNorm"
    if layer.kind == "crop" and not getattr(layer, "noadjust", False):
        yield f"adjust_crop_{number + 1}", "Scale"
    if isinstance(layer, Activated) and layer.activation != "linear":
        yield f"{layer.activation}_{number + 1}", _ACTIVATIONS.get(layer.activation, layer.activation.title())
