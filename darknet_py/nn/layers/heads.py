"""Modules of the detection heads.

Every head sees its input as rows, (image, cell y, cell x, box, entry), whose entries are x, y, w, h, objectness and
the classes. The arithmetic works on the last axis alone, so it serves all rows or just the few over a threshold.
"""

from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from ...cfg.layers import heads as specs
from ...weights import LayerArrays
from ..tree import ClassTree, last_flag
from .base import LayerModule, implements

Spec = TypeVar("Spec", bound=specs.Head)
AnchoredSpec = TypeVar("AnchoredSpec", bound=specs.AnchoredHead)
Size = tuple[int, int]  # height, width
OBJECTNESS = 4
_LIKELY = 0.5
_USUAL_THRESHOLD = 0.25


class Candidates(NamedTuple):
    """One entry for each box and class whose score passed the threshold."""

    image: Tensor
    boxes: Tensor  # cx, cy, w, h, relative to the network's input
    scores: Tensor
    classes: Tensor


class Head(LayerModule[Spec]):
    hier_thresh = 0.5  # with a class tree

    def rows(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def activate(self, rows: Tensor) -> Tensor:
        raise NotImplementedError

    def sides(self, entries: Tensor, box: Tensor, grid: Size, net: Size) -> Tensor:
        """Relative width and height from the w and h entries."""
        raise NotImplementedError

    def promising(self, objectness: Tensor, threshold: float) -> Tensor:
        """Which rows are worth decoding, from their raw objectness."""
        return torch.ones_like(objectness, dtype=torch.bool)

    def scores(self, activated: Tensor) -> Tensor:
        return activated[..., OBJECTNESS, None] * activated[..., OBJECTNESS + 1 :]

    def boxes(self, activated: Tensor, cell_y: Tensor, cell_x: Tensor, box: Tensor, grid: Size, net: Size) -> Tensor:
        centres = torch.stack([(cell_x + activated[..., 0]) / grid[1], (cell_y + activated[..., 1]) / grid[0]], -1)
        return torch.cat([centres, self.sides(activated[..., 2:4], box, grid, net)], -1)

    def all_boxes(self, activated: Tensor, net: Size) -> Tensor:
        axes = [torch.arange(length, device=activated.device) for length in activated.shape[1:4]]
        cell_y, cell_x, box = torch.meshgrid(axes, indexing="ij")
        return self.boxes(activated, cell_y, cell_x, box, grid_of(activated), net)

    def decode(self, x: Tensor, net: Size) -> tuple[Tensor, Tensor]:
        """All boxes, (N, M, 4), and their scores, (N, M, classes)."""
        activated = self.activate(self.rows(x))
        return self.all_boxes(activated, net).flatten(1, 3), self.scores(activated).flatten(1, 3)

    def likely(self, x: Tensor, net: Size, threshold: float) -> tuple[Tensor, Tensor, Tensor]:
        """For each promising row: its image, its box, and the row activated."""
        rows = self.rows(x)
        where = self.promising(rows[..., OBJECTNESS].float(), threshold).nonzero(as_tuple=True)
        image, cell_y, cell_x, box = where
        activated = self.activate(rows[where].float())
        return image, self.boxes(activated, cell_y, cell_x, box, grid_of(rows), net), activated

    def candidates(self, x: Tensor, net: Size, threshold: float) -> Candidates:
        image, boxes, activated = self.likely(x, net, threshold)
        scores = self.scores(activated)
        is_box = boxes.isfinite().all(1, keepdim=True)  # a wild width overflows exp
        row, classes = ((scores > threshold) & is_box).nonzero(as_tuple=True)
        return Candidates(image[row], boxes[row], scores[row, classes], classes)


def grid_of(rows: Tensor) -> Size:
    return rows.shape[1], rows.shape[2]


class AnchoredHead(Head[AnchoredSpec]):
    all_anchors: Tensor
    anchor_indices: Tensor
    anchors: Tensor  # for each box of a cell

    def __init__(self, spec: AnchoredSpec, arrays: LayerArrays) -> None:
        super().__init__(spec, arrays)
        all_anchors, indices = torch.tensor(spec.anchor_sizes, dtype=torch.float32), torch.tensor(spec.anchor_indices)
        self.hold(all_anchors=all_anchors, anchor_indices=indices, anchors=all_anchors[indices])

    def rows(self, x: Tensor) -> Tensor:
        return torch.unflatten(x.permute(0, 2, 3, 1), 3, (self.spec.boxes_per_cell, -1))

    def unrows(self, rows: Tensor) -> Tensor:
        return rows.flatten(3).permute(0, 3, 1, 2)

    def forward(self, x: Tensor) -> Tensor:
        return self.unrows(self.activate(self.rows(x)))


def relative(sides: Tensor, size: Size) -> Tensor:
    return torch.stack([sides[..., 0] / size[1], sides[..., 1] / size[0]], -1)


@implements(specs.Yolo)
class Yolo(AnchoredHead[specs.Yolo | specs.GaussianYolo]):
    def _squash(self, x: Tensor) -> Tensor:
        return x if self.spec.new_coords else x.sigmoid()  # with new_coords the convolution above is logistic

    def activate(self, rows: Tensor) -> Tensor:
        scale = self.spec.scale_x_y
        centres = self._squash(rows[..., :2]) * scale - (scale - 1) / 2
        return torch.cat([centres, rows[..., 2:4], self._squash(rows[..., OBJECTNESS:])], -1)

    def sides(self, entries: Tensor, box: Tensor, grid: Size, net: Size) -> Tensor:
        return relative((4 * entries.square() if self.spec.new_coords else entries.exp()) * self.anchors[box], net)

    def promising(self, objectness: Tensor, threshold: float) -> Tensor:
        return self._squash(objectness) > threshold


@implements(specs.GaussianYolo)
class GaussianYolo(Yolo):
    """In its rows the four uncertainties come last."""

    def rows(self, x: Tensor) -> Tensor:
        rows = super().rows(x)
        return torch.cat([rows[..., 0:8:2], rows[..., 8:], rows[..., 1:8:2]], -1)

    def unrows(self, rows: Tensor) -> Tensor:
        pairs = torch.stack([rows[..., :4], rows[..., -4:]], -1).flatten(-2)
        return super().unrows(torch.cat([pairs, rows[..., 4:-4]], -1))

    def scores(self, activated: Tensor) -> Tensor:
        last = activated.ndim - 1  # older ONNX Runtimes ignore an axis of -1 when there are no rows
        return super().scores(activated[..., :-4]) * (1 - activated[..., -4:].mean(last, keepdim=True))


@implements(specs.Region)
class Region(AnchoredHead[specs.Region]):
    def __init__(self, spec: specs.Region, arrays: LayerArrays) -> None:
        super().__init__(spec, arrays)
        self.tree = ClassTree(spec.tree) if spec.tree else None

    def activate(self, rows: Tensor) -> Tensor:
        spec = self.spec
        objectness, classes = rows[..., OBJECTNESS, None], rows[..., OBJECTNESS + 1 :]
        if spec.softmax and spec.background:
            tail = [rows[..., OBJECTNESS:].softmax(-1)]
        else:
            if self.tree:
                classes = self.tree.softmax(classes)
            elif spec.softmax:
                classes = classes.softmax(-1)
            elif spec.dialect.region_logistic_classes:
                classes = classes.sigmoid()
            tail = [objectness if spec.background else objectness.sigmoid(), classes]
        return torch.cat([rows[..., :2].sigmoid(), rows[..., 2:4], *tail], -1)

    def sides(self, entries: Tensor, box: Tensor, grid: Size, net: Size) -> Tensor:
        return relative(entries.exp() * self.anchors[box], grid)

    def promising(self, objectness: Tensor, threshold: float) -> Tensor:
        if self.spec.background or not (self.tree or self.spec.softmax or self.spec.dialect.region_logistic_classes):
            return super().promising(objectness, threshold)  # objectness does not bound the score
        return objectness.sigmoid() > threshold

    def scores(self, activated: Tensor) -> Tensor:
        objectness, classes = activated[..., OBJECTNESS, None], activated[..., OBJECTNESS + 1 :]
        if self.spec.background:
            return classes
        if self.spec.classfix == -1 and self.spec.dialect.region_classfix:
            objectness = objectness * (objectness >= _LIKELY)
        if not self.tree:
            return objectness * classes
        absolute = self.tree.absolute(classes)
        if self.spec.dialect.region_descends_tree:
            return objectness * self.tree.descend(absolute, self.hier_thresh)
        return absolute * (last_flag(absolute > _LIKELY) & (objectness > 0))

    def decode(self, x: Tensor, net: Size) -> tuple[Tensor, Tensor]:
        boxes, scores = super().decode(x, net)
        if self.tree and not self.spec.dialect.region_descends_tree:  # such scores say nothing of objectness
            scores = scores * self.promising(self.rows(x)[..., OBJECTNESS, None], _USUAL_THRESHOLD).flatten(1, 3)
        return boxes, scores

    def forward(self, x: Tensor) -> Tensor:
        if not self.spec.dialect.region_interleaved:
            return super().forward(x)
        rows = self.rows(x)
        return torch.cat([rows[..., :2], self.activate(rows)[..., 2:]], -1).reshape(x.shape)


@implements(specs.Detection)
class Detection(Head[specs.Detection]):
    def _parts(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Classes, confidences and boxes, each (N, cells, values)."""
        spec, cells = self.spec, self.spec.side**2
        parts = x.flatten(1).split([cells * spec.classes, cells * spec.num, cells * spec.num * 4], 1)
        classes, confidences, boxes = (part.unflatten(1, (cells, -1)) for part in parts)
        return classes, confidences, boxes

    def _probabilities(self, classes: Tensor) -> Tensor:
        return classes.softmax(-1) if self.spec.softmax else classes

    def rows(self, x: Tensor) -> Tensor:
        classes, confidences, boxes = self._parts(x)
        shared_classes = classes[:, :, None].expand(-1, -1, self.spec.num, -1)
        rows = torch.cat([boxes.unflatten(2, (-1, 4)), confidences[..., None], shared_classes], -1)
        return torch.unflatten(rows, 1, (self.spec.side, self.spec.side))

    def activate(self, rows: Tensor) -> Tensor:
        return torch.cat([rows[..., : OBJECTNESS + 1], self._probabilities(rows[..., OBJECTNESS + 1 :])], -1)

    def sides(self, entries: Tensor, box: Tensor, grid: Size, net: Size) -> Tensor:
        return entries.square() if self.spec.sqrt else entries

    def forward(self, x: Tensor) -> Tensor:
        classes, *rest = self._parts(x)
        return torch.cat([part.flatten(1) for part in (self._probabilities(classes), *rest)], 1).reshape(x.shape)
