"""Non-maximum suppression: of the boxes that overlap, keep the one with the best score."""

import torch
from torch import Tensor

from .boxes import iou

_PAIRS_PER_ROUND = 1 << 17


def nms(boxes: Tensor, scores: Tensor, groups: Tensor, threshold: float, distance_power: float | None = None) -> Tensor:
    """Indices of the boxes that greedy suppression within each group keeps, best first.

    Each round settles as many of the best boxes left as a fixed budget of pairs allows, so memory stays bounded.
    """
    left = scores.argsort(descending=True, stable=True)
    kept = [left[:0]]
    while len(left):
        candidates = boxes[left]
        settled, better, worse = _pairs_in_reach(candidates, groups[left], threshold)
        columns = candidates.T.contiguous()  # gathered by column, each coordinate stays contiguous for the arithmetic
        clash = iou(columns.index_select(1, better).T, columns.index_select(1, worse).T, distance_power) > threshold
        alive = _survivors(len(left), better[clash], worse[clash])
        kept.append(left[:settled][alive[:settled]])
        left = left[settled:][alive[settled:]]
    return torch.cat(kept)


def _pairs_in_reach(boxes: Tensor, groups: Tensor, threshold: float) -> tuple[int, Tensor, Tensor]:
    """Pair each of the first boxes with the later ones of its group that are near enough in x to pass the threshold."""
    x, width = boxes[:, 0].double(), boxes[:, 2].double()
    # An IoU over t needs centres closer than this, however wide the other box is. The margin covers rounding.
    reach = width.abs() * (1 - threshold) * max(1, 0.5 / max(threshold, 1e-30)) * 1.001 + 1e-6 * x.abs()
    lanes = 4 * groups  # atan squeezes each group's x into a lane of its own, so that one sort serves all
    places, by_place = (lanes + x.atan()).sort()
    starts = torch.searchsorted(places, lanes + (x - reach).atan())
    counts = torch.searchsorted(places, lanes + (x + reach).atan(), right=True) - starts
    ends = counts.cumsum(0)
    settled = max(1, int((ends <= max(_PAIRS_PER_ROUND, 4 * len(boxes))).sum()))
    first = torch.repeat_interleave(counts[:settled])
    second = by_place[torch.arange(len(first), device=first.device) + (starts + counts - ends)[first]]
    later = (second > first).nonzero()[:, 0]
    return settled, first[later], second[later]


def _survivors(count: int, better: Tensor, worse: Tensor) -> Tensor:
    """A box survives unless a surviving better one clashes with it. The only fixed point of that is greedy NMS."""
    alive = everyone = torch.ones(count, dtype=torch.bool, device=better.device)
    while True:
        previous, alive = alive, everyone.index_fill(0, worse[alive[better]], False)
        if torch.equal(alive, previous):
            return alive
