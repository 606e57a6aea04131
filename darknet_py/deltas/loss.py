"""A network's training pass, as a module whose result behaves like any loss."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ..cfg.graph import Graph
from ..cfg.heads import Detection, Head, Region, Yolo
from ..cfg.layer import Activated, Layer
from ..cfg.shaping import Dropout
from ..cfg.weighted import Connected
from ..nn.heads import Size
from ..nn.network import Network
from ..nn.wiring import Operation, Wiring
from .common import Delta, Statistics
from .detection import detection_delta
from .region import region_delta
from .yolo import yolo_delta

_DELTAS: dict[type[Layer], Callable[[Any, Tensor, Tensor, Size, int], Delta]] = {
    Detection: detection_delta,
    Region: region_delta,
    Yolo: yolo_delta,
}
# Dropout rescales the output from which Darknet takes an activation's slope. These slopes do not mind.
_SAFE_BEFORE_DROPOUT = ("linear", "leaky", "revleaky", "relie", "relu", "ramp", "mish", "hard_mish")


@torch.no_grad()
def head_delta(head: Any, x: Tensor, truths: Tensor, net: Size, seen: int) -> Delta:
    """Always in FP32. `seen` counts the images trained on, these included."""
    with torch.autocast("cuda" if x.is_cuda else "cpu", enabled=False):
        return _DELTAS[type(head.spec)](head, x.float(), truths.float(), net, seen)


class DarknetLoss(nn.Module):
    """Runs a network on images and their truths.

    The result's value is the loss that Darknet prints, and its gradient is Darknet's, averaged over the images.
    """

    def __init__(self, network: Network) -> None:
        super().__init__()
        _require_trainable(network.graph)
        self.network = network
        self.seen = network.header.seen
        self.statistics: list[Statistics] = []  # of the last call, for each head
        graph = network.graph
        self._wiring = Wiring(_training_sources(graph), [head.sources[0] for head in graph.heads])

    def forward(
        self, images: Tensor, truths: Tensor | Sequence[Tensor], seen: int | None = None, iteration: int = 0
    ) -> Tensor:
        """`truths` holds rows of class, cx, cy, w, h: a tensor for each image, or all in one, padded with zeros.

        `seen` replaces this module's own count of images, these included. `iteration` is for `stopbackward=N`.
        """
        if not isinstance(truths, Tensor):
            truths = pad_sequence([rows.reshape(-1, 5) for rows in truths], batch_first=True)
        self.seen = self.seen + len(images) if seen is None else seen
        graph, layers = self.network.graph, self.network.layers
        unit = images.new_ones((), dtype=torch.float32)  # what one unit of Darknet's delta is in the backward pass
        stop = last_stopped_layer(graph, iteration)
        operations = [_operation(layer, layer.spec.index <= stop, unit) for layer in layers]
        inputs = self._wiring.run(operations, images)
        net = (images.shape[2], images.shape[3])
        deltas = [
            head_delta(layers[head.index], x, truths.to(x.device), net, self.seen)
            for head, x in zip(graph.heads, inputs, strict=True)
        ]
        self.statistics = [delta.statistics for delta in deltas]
        cost = torch.stack([delta.cost for delta in deltas]).mean()
        pulls = [
            (x * delta.delta).sum() * (head.index > stop and not passes_no_gradient(head))
            for head, x, delta in zip(graph.heads, inputs, deltas, strict=True)
        ]
        pull = torch.stack(pulls).sum()
        if pull.requires_grad:
            pull.register_hook(lambda gradient: _remember(unit, gradient))
        return (cost + (pull.detach() - pull)) / len(images)


def last_stopped_layer(graph: Graph, iteration: float) -> int:
    """No gradient reaches this layer or any before it. -1 if there is no stop."""
    stops = {layer.index: layer.learning.stopbackward for layer in graph.layers if layer.learning.stopbackward}
    expires = graph.dialect.freezes_before_stop
    return max((index for index, until in stops.items() if not (expires and 1 < until <= iteration)), default=-1)


def passes_no_gradient(layer: Layer) -> bool:
    return layer.learning.onlyforward and (layer.dialect.skips_onlyforward or isinstance(layer, Head))


def _remember(unit: Tensor, gradient: Tensor) -> None:
    unit.copy_(gradient.abs())


def _operation(layer: Any, stopped: bool, unit: Tensor) -> Operation:
    if stopped or passes_no_gradient(layer.spec):
        return lambda *inputs: layer(*inputs).detach()
    if not isinstance(layer.spec, Connected):
        return layer  # type: ignore[no-any-return]

    def clamped(x: Tensor) -> Tensor:
        """On a GPU, Darknet limits each delta that reaches a [connected] layer to ±1."""
        y: Tensor = layer(x)
        if y.requires_grad:
            y.register_hook(lambda gradient: gradient.clamp(-unit.to(gradient.dtype), unit.to(gradient.dtype)))
        return y

    return clamped


def _training_sources(graph: Graph) -> dict[int, tuple[int, ...]]:
    """Darknet's dropout works in place, so whoever reads the layer before it later gets the dropped values."""
    latest: dict[int, int] = {}
    sources = {}
    for layer in graph.layers:
        sources[layer.index] = tuple(latest.get(source, source) for source in layer.sources)
        if isinstance(layer, Dropout):
            aliases = [layer.index - 1, *(source for source, result in latest.items() if result == layer.index - 1)]
            latest |= dict.fromkeys(aliases, layer.index)
    return sources


def _require_trainable(graph: Graph) -> None:
    _ = graph.classes, [layer.learning for layer in graph.layers]  # each raises on what it cannot take
    for layer, following in zip(graph.layers, graph.layers[1:], strict=False):
        if any(isinstance(graph.layers[source], Head) for source in following.sources):
            raise following.problem("training through a head's output is not supported. Route from an earlier layer.")
        if not isinstance(layer, Activated):
            continue
        if layer.activation.startswith("normalize_channels"):
            raise layer.problem("training with this activation is not supported. Choose another.", "activation")
        if isinstance(following, Dropout) and layer.activation not in _SAFE_BEFORE_DROPOUT:
            raise layer.problem(
                f"Darknet distorts the gradient of {layer.activation} before a [dropout], which is not supported. "
                f"Remove the dropout, or use one of {', '.join(_SAFE_BEFORE_DROPOUT)}.",
                "activation",
            )
