"""The layers into which OpenCV's importer splits a cfg. Scripts pick outputs by their names and ids."""

from collections.abc import Iterator
from typing import NamedTuple

from ...cfg.graph import Graph
from ...cfg.layers.activation import Activation
from ...cfg.layers.base import Activated, Layer
from ...cfg.layers.heads import Head, Region
from ...cfg.layers.resample import Crop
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
    """By OpenCV's id. A name ends in a running number. Batch norm, heads and activations borrow a neighbour's."""
    named, number = [NamedLayer("_input", "")], -1
    for layer in graph.layers:
        for stem, kind in _parts(layer):
            number += kind not in ("BatchNorm", "Region")
            named.append(NamedLayer(stem if stem == "detection_out" else f"{stem}_{number}", kind, layer))
        if isinstance(layer, Activated) and layer.activation != "linear":
            kind = _ACTIVATIONS.get(layer.activation, layer.activation.title())
            named.append(NamedLayer(f"{layer.activation}_{number + 1}", kind, layer))
        named[-1] = named[-1]._replace(is_whole=True)
    return named


def _parts(layer: Layer) -> Iterator[tuple[str, str]]:
    """The stem and type of each, but for the activation."""
    if isinstance(layer, Head):
        yield "permute", "Permute"
        yield "detection_out" if isinstance(layer, Region) else layer.kind, "Region"
    elif isinstance(layer, Route):
        yield from [("slice", "Slice")] * len(layer.sources) if layer.groups > 1 else ()
        if len(layer.sources) > 1:
            yield "concat", "Concat"
        elif layer.groups == 1:
            yield "identity", "Identity"
    elif not (isinstance(layer, Activation) and layer.activation != "linear"):
        yield _SECTIONS.get(layer.kind, (layer.kind, layer.kind))
    if getattr(layer, "batch_normalize", False):
        yield "bn", "BatchNorm"
    if isinstance(layer, Crop) and not layer.noadjust:
        yield "adjust_crop", "Scale"
