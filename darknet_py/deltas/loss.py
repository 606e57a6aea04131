"""A network's training pass, as a module whose result behaves like any loss."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ..cfg.graph import Graph
from ..cfg.layers.base import Layer
from ..cfg.layers.dropout import Dropout, DropoutTrainOptions
from ..cfg.layers.heads import Detection, GaussianYolo, Head, Region, Yolo
from ..cfg.layers.softmax import Criterion
from ..cfg.trainable import layer_problems
from ..nn.layers.heads import Size
from ..nn.network import Network
from ..nn.wiring import Operation, Wiring
from .backward import Pass, training_operation
from .classifier import criterion_delta
from .common import Delta, Statistics, with_mapped_classes
from .yolov1 import RANDOM_UNTIL_SEEN, detection_delta
from .yolov2 import PRIOR_UNTIL_SEEN, region_delta
from .yolov3 import yolo_delta

_DELTAS: dict[type[Layer], Callable[[Any, Tensor, Tensor, Size, int], Delta]] = {
    Detection: detection_delta,
    Region: region_delta,
    Yolo: yolo_delta,
    GaussianYolo: yolo_delta,
}


@torch.no_grad()
def head_delta(head: Any, x: Tensor, truths: Tensor, net: Size, seen: int) -> Delta:
    """Always in FP32. `seen` counts the images trained on, these included."""
    with torch.autocast("cuda" if x.is_cuda else "cpu", enabled=False):
        if head.spec.class_map is not None:
            truths = with_mapped_classes(truths, head.spec.class_map)
        return _DELTAS[type(head.spec)](head, x.float(), truths.float(), net, seen)


class DarknetLoss(nn.Module):
    """Runs a network on images and their truths.

    The result's value is the loss that Darknet prints, and its gradient is Darknet's, averaged over the images.
    """

    def __init__(self, network: Network) -> None:
        super().__init__()
        for problem in layer_problems(network.graph):
            raise problem
        self.network = network
        self.seen = network.header.seen
        self.statistics: list[Statistics] = []  # of the last call, for each head
        graph = network.graph
        self._loss_layers = graph.loss_layers
        self._wiring = Wiring(
            _training_sources(graph), [layer.sources[0] if graph.heads else layer.index for layer in self._loss_layers]
        )

    def forward(
        self, images: Tensor, truths: Tensor | Sequence[Tensor], seen: int | None = None, iteration: int = 0
    ) -> Tensor:
        """`truths` holds rows of class, cx, cy, w, h: a tensor for each image, or all in one, padded with zeros.
        For a classifier it is (N, outputs), with the wanted value of each.

        `seen` replaces this module's own count of images, these included. `iteration` is for `stopbackward=N`
        and dropblock.
        """
        graph, layers = self.network.graph, self.network.layers
        if not isinstance(truths, Tensor):
            truths = pad_sequence([rows.reshape(-1, 5) if graph.heads else rows for rows in truths], batch_first=True)
        self.seen = self.seen + len(images) if seen is None else seen
        unit = images.new_ones((), dtype=torch.float32)
        context = Pass(unit, iteration / max(1, graph.training.max_batches))
        stop = last_stopped_layer(graph, iteration)
        results = self._wiring.run([_operation(layer, layer.spec.index <= stop, context) for layer in layers], images)
        deltas, costs = zip(*self._deltas(results, truths, (images.shape[2], images.shape[3])), strict=True)
        cost = torch.stack(costs).mean()
        pulls = [
            (x * delta).sum() * (judge.index > stop and not passes_no_gradient(judge))
            for judge, x, delta in zip(self._loss_layers, results, deltas, strict=True)
        ]
        pull = torch.stack(pulls).sum()
        if pull.requires_grad:
            pull.register_hook(lambda gradient: _remember(unit, gradient))
        return (cost + (pull.detach() - pull)) / len(images)

    def phase(self, seen: int, iteration: int) -> Hashable:
        """Equal for two calls if their counts make no difference. None where they always do."""
        graph = self.network.graph
        if any(
            isinstance(layer.train_options, DropoutTrainOptions) and layer.train_options.dropblock
            for layer in graph.layers
        ):
            return None
        kinds = {type(head) for head in graph.heads}
        is_early = (Region in kinds and seen < PRIOR_UNTIL_SEEN, Detection in kinds and seen < RANDOM_UNTIL_SEEN)
        return *is_early, last_stopped_layer(graph, iteration)

    def _deltas(self, results: tuple[Tensor, ...], truths: Tensor, net: Size) -> Iterator[tuple[Tensor, Tensor]]:
        """Each with its cost."""
        self.statistics = []
        for judge, x in zip(self._loss_layers, results, strict=True):
            if isinstance(judge, Criterion):
                yield criterion_delta(judge, x, truths.to(x.device))
            else:
                delta = head_delta(self.network.layers[judge.index], x, truths.to(x.device), net, self.seen)
                self.statistics.append(delta.statistics)
                yield delta.delta, delta.cost


def last_stopped_layer(graph: Graph, iteration: float) -> int:
    """No gradient reaches this layer or any before it. -1 if there is no stop."""
    stops = {
        layer.index: layer.train_options.stopbackward for layer in graph.layers if layer.train_options.stopbackward
    }
    expires = graph.dialect.freezes_before_stop
    return max((index for index, until in stops.items() if not (expires and 1 < until <= iteration)), default=-1)


def passes_no_gradient(layer: Layer) -> bool:
    return layer.train_options.onlyforward and (layer.dialect.skips_onlyforward or isinstance(layer, Head))


def _remember(unit: Tensor, gradient: Tensor) -> None:
    unit.copy_(gradient.abs())


def _operation(layer: Any, stopped: bool, context: Pass) -> Operation:
    operation = training_operation(layer, context)
    return (lambda *inputs: operation(*inputs).detach()) if stopped or passes_no_gradient(layer.spec) else operation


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
