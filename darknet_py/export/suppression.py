"""NMS inside an ONNX file: from every box and its scores to the rows that are kept.

ONNX has an operator for ordinary NMS. It lacks the distance term of DIoU-NMS, which YOLOv4's cfgs ask for, and runtimes
disagree on the negative widths that YOLOv1 can predict. Those nets get a loop around our own `iou`.

Rows are image, class, score, cx, cy, w, h.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..cfg.graph import Graph
from ..ops.boxes import iou
from ..ops.nms import nms
from ..utils.arrays import Floats
from .checking import fault, run
from .joining import join, set_shapes, set_values, shape_of, written
from .settings import Settings
from .tracing import trace_function

_IMAGE, _CLASS, _SCORE, _BOX = 0, 1, 2, slice(3, 7)
_MOST_DIFFERING = 0.01  # of the rows

_OPERATOR = """
nms (float[N,M,4] boxes, float[N,C,M] class_scores, float threshold, float iou_threshold) => (int64[K,3] chosen) {
    no_limit = Constant<value = int64[1] {2147483647}>()
    chosen = NonMaxSuppression<center_point_box = 1>(boxes, class_scores, no_limit, iou_threshold, threshold)
}"""
_RANKING = """
ranking (float[N,C,M] class_scores, int64[1] longest_run) => (int64[N,C,K] ranking) {
    best_scores, ranking = TopK<axis = 2>(class_scores, longest_run)
}"""
# Its body, which is filled in below, turns `left` and `kept` into `now_left` and `now_kept` until nothing is left.
_LOOP = """
nms (float[K,7] candidates, float[1,7] blank, float iou_threshold) => (float[S,7] survivors) {
    start = Constant<value = bool {1}>()
    none_left, survivors = Loop("", start, candidates, blank)
}"""
_TURN = """turn (int64 turn, bool running, float[L,7] left, float[S,7] kept) => (bool running_too) {
    running_too = Identity(running)
}"""


def with_suppression(network: Any, graph: Graph, settings: Settings) -> Any:
    """A detector's model, with the further output `detections`, checked."""
    model = join([network, suppression(network, graph, "detections")], ["boxes", "scores", "detections"])
    set_values(model, settings.thresholds(), can_change=False)
    set_shapes(model, {"detections": ["detections", 7]})
    boxes, scores, rows = run(model, {"images": np.random.default_rng(0).random((2, *graph.input), np.float32)})
    require_suppressed(rows, boxes, scores, graph, settings)
    return model


def suppression(network: Any, graph: Graph, output: str) -> Any:
    """A model from `boxes`, the network's `scores`, `threshold` and `iou_threshold` to the rows, best first."""
    (count, classes), distance_power = shape_of(network, "scores"), graph.heads[-1].nms_distance_power
    boxes, scores = {"boxes": torch.ones(1, count, 4)}, {"class_scores": torch.ones(1, classes, count)}
    threshold, survivors = {"threshold": torch.tensor(0.5)}, {"survivors": torch.ones(5, 7)}
    axes: dict[str, list[str | None]] = {"boxes": ["batch"], "class_scores": ["batch"]}
    parts = [trace_function(_by_class, boxes | {"scores": torch.ones(1, count, classes)}, ["class_scores"])]
    if distance_power is None and all(head.kind != "detection" for head in graph.heads):
        chosen = {"chosen": torch.zeros(3, 3, dtype=torch.int64)}
        parts += [
            written(_OPERATOR),
            trace_function(_rows, boxes | scores | chosen, ["survivors"], axes | {"chosen": ["count"]}),
            trace_function(_best_first, survivors, [output]),
        ]
    else:
        ranking = {"ranking": torch.zeros(1, classes, 2, dtype=torch.int64)}
        axes |= {"ranking": ["batch", None, "longest_run"]}
        parts += [
            trace_function(_longest_run, scores | threshold, ["longest_run"]),
            written(_RANKING),
            trace_function(_candidates, boxes | scores | ranking | threshold, ["candidates", "blank"], axes),
            _loop(distance_power),
            trace_function(_without_blanks, survivors, [output]),
        ]
    return join(parts, [output])


def require_suppressed(rows: Floats, boxes: Floats, scores: Floats, graph: Graph, settings: Settings) -> None:
    """The boxes must be the file's own, so that the rows can be compared exactly.

    Equal scores may come in either order, and among thousands of boxes some IoU is within rounding of the threshold.
    """
    limits = settings.threshold, settings.iou_threshold or 0, graph.heads[-1].nms_distance_power
    ours, expected = ({tuple(row) for row in each.tolist()} for each in (rows, expected_rows(boxes, scores, *limits)))
    if len(ours ^ expected) > _MOST_DIFFERING * len(expected):
        raise fault(graph, f"in {len(ours ^ expected):,} of the boxes that NMS keeps")


def expected_rows(boxes: Floats, scores: Floats, threshold: float, iou_threshold: float, power: float | None) -> Floats:
    """The rows that Detector's NMS keeps."""
    class_scores = _by_class(torch.from_numpy(boxes), torch.from_numpy(scores))
    rows = _rows(torch.from_numpy(boxes), class_scores, (class_scores > threshold).nonzero()).numpy()
    groups = (rows[:, _IMAGE] * scores.shape[2] + rows[:, _CLASS]).astype(np.int64)
    kept: Floats = rows[nms(rows[:, _BOX], rows[:, _SCORE], groups, iou_threshold, power)]
    return kept


def _by_class(boxes: Tensor, scores: Tensor) -> Tensor:
    is_box = boxes.isfinite().all(2, keepdim=True)  # a wild width overflows exp
    return (scores * is_box).transpose(1, 2)  # (N, classes, M)


def _rows(boxes: Tensor, class_scores: Tensor, chosen: Tensor) -> Tensor:
    """`chosen` has rows of image, class and box number, which are the axes of `class_scores`."""
    image, class_id, box = chosen.unbind(1)
    return torch.cat([chosen[:, :2].float(), class_scores[image, class_id, box][:, None], boxes[image, box]], 1)


def _best_first(rows: Tensor) -> Tensor:
    return rows.index_select(0, rows[:, _SCORE].sort(descending=True).indices)


def _longest_run(class_scores: Tensor, threshold: Tensor) -> Tensor:
    """How many boxes pass the threshold in the fullest class. Only so many need ranking."""
    return (class_scores > threshold).float().sum(2).max().clip(min=1).long().reshape(1)


def _candidates(boxes: Tensor, class_scores: Tensor, ranking: Tensor, threshold: Tensor) -> tuple[Tensor, Tensor]:
    """The rows over the threshold, in runs of one image and class, each best first. Then the rows kept so far.

    OpenCV 5 crashes on a loop over no rows, so both start with a blank row, which `_without_blanks` removes.
    """
    image, class_id, rank = (class_scores.gather(2, ranking) > threshold).nonzero().unbind(1)
    box = ranking.reshape(-1).index_select(0, (image * ranking.size(1) + class_id) * ranking.size(2) + rank)
    blank = torch.full((1, 7), -1.0)
    return torch.cat([blank, _rows(boxes, class_scores, torch.stack([image, class_id, box], 1))]), blank


def _without_blanks(rows: Tensor) -> Tensor:
    return _best_first(rows[2:])


def _loop(distance_power: float | None) -> Any:
    def greedy_step(left: Tensor, kept: Tensor, iou_threshold: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For every image and class at once: keep the best row that is left, and drop those that overlap it."""
        groups = left[:, :_SCORE]
        previous = torch.cat([groups[:1] - 1, groups[:-1]])
        is_best = (groups != previous).any(1) | (iou_threshold >= 1)  # at 1 nothing is dropped, so one step is enough
        best = left.index_select(0, is_best.nonzero()[:, 0])
        rival = best.index_select(0, is_best.long().cumsum(0) - 1)  # for each row, the best of its run
        stays = ~is_best & ~(iou(rival[:, _BOX], left[:, _BOX], distance_power) > iou_threshold)
        return stays.long().sum() > 0, left.index_select(0, stays.nonzero()[:, 0]), torch.cat([kept, best])

    examples = {"left": torch.ones(3, 7), "kept": torch.ones(2, 7), "iou_threshold": torch.tensor(0.5)}
    outputs = ["goes_on", "now_left", "now_kept"]
    step = trace_function(greedy_step, examples, outputs, {"left": ["left"], "kept": ["kept"]})
    body = join([written(_TURN), step], outputs).graph
    del body.input[-1]  # a body reads `iou_threshold` from the graph around it
    loop = written(_LOOP)
    loop.graph.node[-1].attribute.add(name="body", type="GRAPH", g=body)
    return loop
