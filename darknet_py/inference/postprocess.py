"""From what the heads read to the boxes that survive NMS."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ..backends import cache
from ..cfg.graph import Graph
from ..export import libraries
from ..export.tracing import LIBRARIES, trace
from ..nn.layers.heads import Head
from ..nn.network import module_for
from ..ops.boxes import iou, to_corners
from ..ops.nms import nms
from ..ops.resize import to_image
from ..utils.arrays import Floats

_FEW = 256  # candidates, of which every pair can be compared at once


class Boxes(NamedTuple):
    """A row for each box and class, best first. Boxes are relative to their image."""

    image: NDArray[np.int64]
    classes: NDArray[np.int64]
    scores: Floats
    boxes: Floats
    corners: Floats


class Postprocessor(nn.Module):
    """Decodes and suppresses in torch, on any device.

    That is some two hundred calls on a few numbers each, and takes as long as a small net does. So `prepare` traces
    the same code for ONNX Runtime, whose calls cost less.
    """

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph, self.distance_power = graph, graph.heads[-1].nms_distance_power
        self.heads = [cast(Head[Any], module_for(head, {})) for head in graph.heads]
        self._registered = nn.ModuleList(self.heads)  # so that they move with this module
        self._session: Any = None
        self._inputs = ["threshold", "overlap", "magnifications", *(f"head{head.index}" for head in graph.heads)]

    def select(self, outputs: Sequence[Tensor], magnifications: Tensor, threshold: float, overlap: float) -> Boxes:
        if self._session is None or outputs[0].dtype != torch.float32:
            return self._suppressed(self._candidates(outputs, magnifications, threshold), overlap)
        arrays = [np.array(threshold, np.float32), np.array(overlap, np.float32), magnifications.numpy()]
        arrays += [x.numpy().transpose(0, 2, 3, 1) for x in outputs]
        *columns, clashes = self._session.run(None, dict(zip(self._inputs, arrays, strict=True)))
        if len(columns[0]) > _FEW:
            return self._suppressed(list(map(torch.from_numpy, columns)), overlap)
        alive = [True] * len(columns[0])
        for better, worse in clashes.tolist():
            alive[worse] &= not alive[better]
        kept = np.flatnonzero(alive)
        return Boxes(*(column[kept] for column in columns))

    def prepare(self) -> None:
        if self.graph.tree:  # its decoding is heavy, and has a setting that can change
            return
        self._session = libraries.session(
            cache.remembered(cache.key_for(self.graph, LIBRARIES), self._as_onnx), threads=1
        )

    def _as_onnx(self) -> bytes:
        examples = [torch.tensor(0.0), torch.tensor(0.5), torch.ones(1, 2)]
        examples += [torch.zeros(1, *head.input[1:], head.input.channels) for head in self.graph.heads]
        model = trace(self, dict(zip(self._inputs, examples, strict=True)), [*Boxes._fields, "clashes"])
        return bytes(model.SerializeToString())

    def forward(self, threshold: Any, overlap: Tensor, magnifications: Tensor, *outputs: Tensor) -> tuple[Tensor, ...]:
        """For tracing: the candidates, best first, and which of the first few would suppress which."""
        columns = self._candidates([x.permute(0, 3, 1, 2) for x in outputs], magnifications, threshold)
        order = columns[2].sort(descending=True).indices
        image, classes, scores, boxes, corners = (column.index_select(0, order) for column in columns)
        groups = self._groups(image, classes)[:_FEW]
        pairs = (groups[:, None] == groups).triu(1).nonzero()
        better, worse = (boxes.index_select(0, pairs[:, side]) for side in (0, 1))
        clashes = (iou(better, worse, self.distance_power) > overlap).nonzero()[:, 0]
        return image, classes, scores, boxes, corners, pairs.index_select(0, clashes)

    def _candidates(self, outputs: Sequence[Tensor], magnifications: Tensor, threshold: float) -> list[Tensor]:
        """Selected's columns, before NMS."""
        inputs = zip(self.heads, outputs, strict=True)
        by_head = [head.candidates(x, self.graph.input[1:], threshold) for head, x in inputs]
        image, boxes, scores, classes = (torch.cat(column).cpu() for column in zip(*by_head, strict=True))
        # Darknet suppresses in the image's proportions, which matters where NMS measures distances.
        boxes = to_image(boxes, magnifications[image])
        return [image, classes, scores, boxes, to_corners(boxes)]

    def _suppressed(self, columns: Sequence[Tensor], overlap: float) -> Boxes:
        image, classes, scores, boxes, _ = columns
        kept = nms(boxes, scores, self._groups(image, classes), overlap, self.distance_power).numpy()
        return Boxes(*(column.numpy()[kept] for column in columns))

    def _groups(self, image: Tensor, classes: Tensor) -> Tensor:
        return image * self.graph.classes + classes
