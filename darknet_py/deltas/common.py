"""What the heads' deltas share."""

from functools import lru_cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..nn.layers.heads import Size
from ..ops.boxes import iou


class Statistics(NamedTuple):
    """What Darknet prints for a head. All but the last two are means over the boxes that a truth was assigned to."""

    iou: Tensor
    true_class: Tensor
    objectness: Tensor
    recall_50: Tensor
    recall_75: Tensor
    any_objectness: Tensor
    assigned: Tensor

    @classmethod
    def of(cls, hit: Tensor, overlap: Tensor, at_hits: Tensor, one_hot: Tensor, objectness: Tensor) -> "Statistics":
        """`at_hits` holds activated rows, and `objectness` that of every box."""
        values = (
            overlap,
            (at_hits[..., 5 : 5 + one_hot.shape[-1]] * one_hot).sum(-1),
            at_hits[..., 4],
            overlap > 0.5,
            overlap > 0.75,
        )
        means = [mean_over(hit, value) for value in values]
        return cls._make([*means, objectness.mean(), hit.sum().to(overlap.dtype)])


class Delta(NamedTuple):
    delta: Tensor  # shaped like the head's input
    cost: Tensor  # what Darknet prints, summed over the images; not what training minimises
    statistics: Statistics


class Truths(NamedTuple):
    real: Tensor  # (N, T)
    boxes: Tensor  # (N, T, 4), with a harmless box as padding
    one_hot: Tensor  # (N, T, classes)
    cell: Tensor  # counted row by row
    in_cell: Tensor  # (N, T, 2): the centre's x and y within its cell

    @classmethod
    def on_grid(cls, rows: Tensor, classes: int, grid: Size) -> "Truths":
        rows = rows if rows.shape[1] else F.pad(rows, (0, 0, 0, 1))
        one_hot = rows[..., :1] == torch.arange(classes, device=rows.device)
        real = (rows[..., 3:] > 0).all(-1) & one_hot.any(-1)
        boxes = torch.where(real[..., None], rows[..., 1:], 0.5)
        x, y = boxes[..., 0] * grid[1], boxes[..., 1] * grid[0]
        cell_x, cell_y = x.long().clamp(0, grid[1] - 1), y.long().clamp(0, grid[0] - 1)
        in_cell = torch.stack([x - cell_x, y - cell_y], -1)
        return cls(real, boxes, one_hot.to(rows.dtype), cell_y * grid[1] + cell_x, in_cell)

    def best_overlap(self, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """For each of (N, M, 4) boxes, its best IoU with a truth, and that truth's index."""
        sized = torch.where(self.real[..., None], self.boxes, 0)
        best, index = iou(boxes[:, :, None], sized.mT.contiguous().mT[:, None]).max(-1)
        return best, index


class Collisions:
    """Darknet takes the truths one by one. This gives the same outcome for hits that share a slot, all at once.

    `slots` and `hit` are (B, T). Every hit on a slot gets the same values, so the order of writing cannot matter.
    """

    def __init__(self, slots: Tensor, hit: Tensor) -> None:
        self.slots, self.hit = slots, hit
        self.same = (slots[:, :, None] == slots[:, None]) & hit[:, None]
        order = torch.arange(slots.shape[1], device=slots.device)
        self._first = torch.where(self.same, order, len(order) - 1).amin(-1)
        self._last = torch.where(self.same, order, 0).amax(-1)
        self.is_first = hit & (self._first == order)

    def first(self, values: Tensor) -> Tensor:
        return pick(values, self._first)

    def last(self, values: Tensor) -> Tensor:
        return pick(values, self._last)

    def total(self, values: Tensor) -> Tensor:
        return torch.stack([torch.where(self.same, part[:, None], 0).sum(-1) for part in values.unbind(-1)], -1)

    def largest(self, values: Tensor) -> Tensor:
        """Of values that are not negative."""
        index = self._first[..., None].expand_as(values)
        return self.first(torch.zeros_like(values).scatter_reduce_(1, index, values * self.hit[..., None], "amax"))

    def any(self, flags: Tensor) -> Tensor:
        return self.same.to(flags.dtype) @ flags > 0

    def write(self, table: Tensor, values: Tensor) -> Tensor:
        """A copy of a (B, slots, E) table with the hits' (B, T, E) values in it."""
        spare = table.shape[1]  # one more slot takes what is not a hit
        index = torch.where(self.hit, self.slots, spare)[..., None].expand_as(values)
        return F.pad(table, (0, 0, 0, 1)).scatter_(1, index, values)[:, :spare]


def pick(table: Tensor, index: Tensor) -> Tensor:
    """Rows of a (B, M, E) table, by a (B, T) index."""
    return table.gather(1, index[..., None].expand(-1, -1, table.shape[2]))


def mean_over(hit: Tensor, values: Tensor) -> Tensor:
    return torch.where(hit, values, 0).sum() / hit.sum().clamp(min=1)


def focal_factor(probabilities: Tensor, one_hot: Tensor) -> Tensor:
    true = (probabilities * one_hot).sum(-1, keepdim=True) + 1e-15
    return 0.5 * (1 - true) * (1 - true - 2 * true * true.log())


def with_mapped_classes(truths: Tensor, class_map: tuple[int, ...]) -> Tensor:
    """A class that the map lacks becomes padding."""
    classes = constant((*class_map, -1), truths.device)[truths[..., :1].long().clamp(-1, len(class_map))]
    return torch.cat([classes, truths[..., 1:]], -1)


@lru_cache(maxsize=64)
def constant(values: tuple[float, ...], device: torch.device) -> Tensor:
    """Uploaded once, since a copy from the host would sync."""
    return torch.tensor(values, dtype=torch.float32, device=device)
