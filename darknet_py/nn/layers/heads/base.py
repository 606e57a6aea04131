"""Decoding, as all heads do it: `rows`, then `activate`, then `boxes` and `scores`.

A head splits the image into a grid of H × W cells, each of which predicts A boxes. We rearrange its input into one
*row* for each box, (N, H, W, A, E). The E entries of a row are x, y, w, h, the objectness and the C class scores.
The arithmetic works on that last axis alone, so it serves all rows or just the few that pass a threshold.
"""

from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from ....cfg.layers import heads as specs
from ....weights import LayerArrays
from ..base import LayerModule

Spec = TypeVar("Spec", bound=specs.Head)
AnchoredSpec = TypeVar("AnchoredSpec", bound=specs.AnchoredHead)
HeightWidth = tuple[int, int]  # in the order of a tensor's axes
OBJECTNESS = 4  # its place in a row


class Candidates(NamedTuple):
    """One entry for each box and class whose score passed the threshold."""

    image: Tensor  # the index in the batch
    boxes: Tensor  # centre x, centre y, width, height, as fractions of the network's input
    scores: Tensor
    classes: Tensor


class Head(LayerModule[Spec]):
    """In the methods, `net` is the size of the network's input, and `box` says which of its cell's A boxes a row is."""

    hier_thresh = 0.5  # with a class tree: how sure a finer class must be

    def rows(self, x: Tensor) -> Tensor:
        """The head's input as (N, H, W, A, E)."""
        raise NotImplementedError

    def activate(self, rows: Tensor) -> Tensor:
        """The rows after the head's sigmoids or softmax."""
        raise NotImplementedError

    def sizes(self, wh: Tensor, box: Tensor, grid: HeightWidth, net: HeightWidth) -> Tensor:
        """Width and height as fractions of the image, from the w and h entries."""
        raise NotImplementedError

    def boxes(
        self, activated: Tensor, cell_y: Tensor, cell_x: Tensor, box: Tensor, grid: HeightWidth, net: HeightWidth
    ) -> Tensor:
        """The x and y entries place the centre within its cell."""
        height, width = grid
        centres = torch.stack([(cell_x + activated[..., 0]) / width, (cell_y + activated[..., 1]) / height], -1)
        return torch.cat([centres, self.sizes(activated[..., 2:4], box, grid, net)], -1)  # (..., 4)

    def scores(self, activated: Tensor) -> Tensor:
        """P(object) × P(class | object)."""
        return activated[..., OBJECTNESS, None] * activated[..., OBJECTNESS + 1 :]  # (..., C)

    def all_boxes(self, activated: Tensor, net: HeightWidth) -> Tensor:
        axes = [torch.arange(length, device=activated.device) for length in activated.shape[1:4]]
        cell_y, cell_x, box = torch.meshgrid(axes, indexing="ij")  # (H, W, A) each
        return self.boxes(activated, cell_y, cell_x, box, _grid_of(activated), net)  # (N, H, W, A, 4)

    def decode(self, x: Tensor, net: HeightWidth) -> tuple[Tensor, Tensor]:
        """Every box and its scores."""
        activated = self.activate(self.rows(x))
        boxes = self.all_boxes(activated, net).flatten(1, 3)  # (N, H × W × A, 4)
        return boxes, self.scores(activated).flatten(1, 3)  # (N, H × W × A, C)

    # Nearly all boxes are background. A detector saves time by decoding only the others.

    def promising(self, objectness: Tensor, threshold: float | Tensor) -> Tensor:
        """Which rows could score over the threshold, judged by their raw objectness."""
        return torch.ones_like(objectness, dtype=torch.bool)

    def likely(self, x: Tensor, net: HeightWidth, threshold: float) -> tuple[Tensor, Tensor, Tensor]:
        """For each of the K promising rows: its image (K,), its box (K, 4), and the row activated (K, E)."""
        rows = self.rows(x)
        where = self.promising(rows[..., OBJECTNESS].float(), threshold).nonzero(as_tuple=True)
        image, cell_y, cell_x, box = where
        activated = self.activate(rows[where].float())
        return image, self.boxes(activated, cell_y, cell_x, box, _grid_of(rows), net), activated

    def candidates(self, x: Tensor, net: HeightWidth, threshold: float) -> Candidates:
        image, boxes, activated = self.likely(x, net, threshold)
        scores = self.scores(activated)
        is_box = boxes.isfinite().all(1, keepdim=True)  # a wild width overflows exp
        row, classes = ((scores > threshold) & is_box).nonzero(as_tuple=True)
        return Candidates(image[row], boxes[row], scores[row, classes], classes)


class AnchoredHead(Head[AnchoredSpec]):
    """A head whose boxes are multiples of given sizes, the anchors. Its input has A × E channels."""

    all_anchors: Tensor  # (num, 2): those of all heads
    anchor_indices: Tensor  # (A,): which of them this head uses
    anchors: Tensor  # (A, 2)

    def __init__(self, spec: AnchoredSpec, arrays: LayerArrays) -> None:
        super().__init__(spec, arrays)
        all_anchors, indices = torch.tensor(spec.anchor_sizes, dtype=torch.float32), torch.tensor(spec.anchor_indices)
        self.hold(all_anchors=all_anchors, anchor_indices=indices, anchors=all_anchors[indices])

    def rows(self, x: Tensor) -> Tensor:
        channels_last = x.permute(0, 2, 3, 1)  # (N, H, W, A × E)
        return torch.unflatten(channels_last, 3, (self.spec.boxes_per_cell, -1))  # (N, H, W, A, E)

    def to_channels(self, rows: Tensor) -> Tensor:
        """The inverse of `rows`."""
        return rows.flatten(3).permute(0, 3, 1, 2)  # (N, A × E, H, W)

    def forward(self, x: Tensor) -> Tensor:
        return self.to_channels(self.activate(self.rows(x)))


def relative(sizes: Tensor, whole: HeightWidth) -> Tensor:
    """(..., 2) widths and heights, as fractions of the whole."""
    height, width = whole
    return torch.stack([sizes[..., 0] / width, sizes[..., 1] / height], -1)


def _grid_of(rows: Tensor) -> HeightWidth:
    return rows.shape[1], rows.shape[2]
