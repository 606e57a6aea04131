"""Darknet's non-maximum suppression as a part of an ONNX graph."""

from typing import Any

import torch
from torch import Tensor, nn

from ..ops.boxes import iou
from ..ops.nms import nms
from .tracing import ignore_expected_warnings

_ANY_NUMBER = 2**31 - 1


class Suppression(nn.Module):
    """From all boxes and scores to rows of image, class, score, cx, cy, w, h, best first."""

    def __init__(self, threshold: float, overlap: float, distance_power: float | None) -> None:
        super().__init__()
        self.threshold, self.overlap, self.distance_power = threshold, overlap, distance_power
        self.in_rounds = None if distance_power is None else _suppressing_in_rounds(overlap, distance_power)

    def forward(self, boxes: Tensor, scores: Tensor) -> Tensor:
        scores = _by_class(boxes, scores)
        if self.in_rounds is None:
            chosen = _StandardOperator.apply(boxes, scores, self)  # type: ignore[no-untyped-call]
            return _best_first(_rows(boxes, scores, chosen))
        passes = scores > self.threshold
        counts = passes.long().sum(2).reshape(-1)
        counts = counts.index_select(0, counts.nonzero()[:, 0])
        return _best_first(self.in_rounds(_rows(boxes, scores, passes.nonzero()), counts))

    def expected(self, boxes: Tensor, scores: Tensor) -> Tensor:
        """The rows by the suppression that Detector uses."""
        scores = _by_class(boxes, scores)
        chosen = (scores > self.threshold).nonzero()
        rows = _rows(boxes, scores, chosen)
        groups = chosen[:, 0] * scores.shape[1] + chosen[:, 1]
        return rows[nms(rows[:, 3:], rows[:, 2], groups, self.overlap, self.distance_power)]


def _by_class(boxes: Tensor, scores: Tensor) -> Tensor:
    is_box = boxes.isfinite().all(2, keepdim=True)  # a wild width overflows exp
    return (scores * is_box).transpose(1, 2)


def _rows(boxes: Tensor, scores: Tensor, chosen: Tensor) -> Tensor:
    """`chosen` has rows of image, class and box number, which are the axes of `scores`."""
    image, kind, box = chosen.unbind(1)
    return torch.cat([chosen[:, :2].float(), scores[image, kind, box][:, None], boxes[image, box]], 1)


def _best_first(rows: Tensor) -> Tensor:
    return rows.index_select(0, rows[:, 2].sort(descending=True).indices)


class _StandardOperator(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, boxes: Tensor, scores: Tensor, settings: Suppression) -> Tensor:
        return torch.zeros(1, 3, dtype=torch.int64)  # the tracer needs only an example

    @staticmethod
    def symbolic(graph: Any, boxes: Any, scores: Any, settings: Suppression) -> Any:
        limits = (_ANY_NUMBER, float(settings.overlap), float(settings.threshold))
        constants = [graph.op("Constant", value_t=torch.tensor([limit])) for limit in limits]
        return graph.op("NonMaxSuppression", boxes, scores, *constants, center_point_box_i=1)


def _suppressing_in_rounds(overlap: float, distance_power: float) -> Any:
    """ONNX's operator has no distance term, so such nets get a loop: keep the best row left, drop its rivals."""

    def survivors(left: Tensor) -> Tensor:
        rest = left[1:]
        clash = iou(left[:1, 3:], rest[:, 3:], distance_power) > overlap
        return rest.index_select(0, (~clash).nonzero()[:, 0])

    ignore_expected_warnings()
    one_round, ranked = (
        torch.jit.trace(step, torch.ones(3, 7), check_trace=False) for step in (survivors, _best_first)
    )

    def in_rounds(rows: Tensor, counts: Tensor) -> Tensor:
        """The rows come in runs, one for each image and class, whose lengths are `counts`."""
        kept, start = rows[:0], 0
        for run in range(counts.size(0)):
            end = start + int(counts[run])
            left, winners = ranked(rows[start:end]), rows[:0]
            while left.size(0) > 0:
                winners = torch.cat([winners, left[:1]])
                left = one_round(left)
            kept, start = torch.cat([kept, winners]), end
        return kept

    return torch.jit.script(in_rounds)
