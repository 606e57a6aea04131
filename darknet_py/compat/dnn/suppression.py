"""NMSBoxes."""

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from ...backends.openvino.backend import limit_torch_threads
from ...errors import DarknetError
from ...ops.boxes import iou
from ...ops.nms import nms

Indices = NDArray[np.int32] | tuple[()]


def NMSBoxes(
    bboxes: ArrayLike, scores: ArrayLike, score_threshold: float, nms_threshold: float, eta: float = 1, top_k: int = 0
) -> Indices:
    """Which boxes, given as left, top, width and height, are kept, best first. As in OpenCV, none gives ()."""
    return NMSBoxesBatched(bboxes, scores, np.zeros(np.size(scores)), score_threshold, nms_threshold, eta, top_k)


@limit_torch_threads()
def NMSBoxesBatched(
    bboxes: ArrayLike,
    scores: ArrayLike,
    class_ids: ArrayLike,
    score_threshold: float,
    nms_threshold: float,
    eta: float = 1,
    top_k: int = 0,
) -> Indices:
    """Like NMSBoxes, but boxes of different classes never suppress each other."""
    boxes, values = np.array(bboxes, np.float64), np.asarray(scores, np.float32).ravel()
    classes = np.asarray(class_ids, np.int64).ravel()
    if not boxes.size == 4 * len(values) == 4 * len(classes):
        raise DarknetError(
            f"There are {boxes.size / 4:g} boxes for {len(values)} scores and {len(classes)} classes. "
            "Give each box four numbers, a score and a class."
        )
    passing = np.flatnonzero(values > np.float32(score_threshold))
    best = passing[np.argsort(-values[passing], kind="stable")][: top_k if top_k > 0 else None]
    if not len(best):
        return ()
    centred, groups = torch.from_numpy(boxes.reshape(-1, 4)[best]), torch.from_numpy(classes[best])
    centred[:, :2] += centred[:, 2:] / 2
    if eta < 1 and nms_threshold > 0.5:
        kept = _tightening_nms(centred, groups, nms_threshold, eta)
    else:
        kept = nms(centred, torch.from_numpy(values[best]), groups, nms_threshold).tolist()
    return best[kept].astype(np.int32)


def _tightening_nms(boxes: Tensor, groups: Tensor, threshold: float, eta: float) -> list[int]:
    """Each box that is kept multiplies the threshold by `eta`, until it is .5 or less."""
    kept: list[int] = []
    worst = torch.zeros_like(boxes[:, 0])
    for index, box in enumerate(boxes):
        if worst[index] <= threshold:
            kept.append(index)
            worst = worst.maximum(iou(box, boxes) * (groups == groups[index]))
            threshold *= eta if threshold > 0.5 else 1
    return kept
