"""The interface that every back end has. No torch.

A back end is one way to run a model: torch's own operators, a CUDA graph, OpenVINO, or Triton kernels. Images pass
through three stages: `preprocess`, `forward` and `postprocess`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..utils.arrays import Floats, Pixels

Array = Any  # a back end's own kind: a torch tensor on its device, or a NumPy array

# A row describes one box: cx, cy, w and h relative to the network's input, its objectness, then each class's score.
OBJECTNESS, SCORES = 4, 5


class OutOfRange(ArithmeticError):
    """The net's numbers do not fit FP16."""


@dataclass(frozen=True)
class BoxFilter:
    """Which boxes to report."""

    threshold: float = 0.25  # a box's score must be higher
    iou_threshold: float = 0.45  # NMS drops a box that overlaps a better one by more
    hier_thresh: float = 0.5  # with a class tree: how sure a finer class must be
    classes: tuple[int, ...] | None = None  # the others are dropped before NMS
    agnostic: bool = False  # whether boxes of different classes suppress each other


class Boxes(NamedTuple):
    """What was found in one image, best first."""

    xywh: Floats  # (K, 4): cx, cy, w, h, relative to the image
    scores: Floats
    classes: NDArray[np.int64]


class Batch(NamedTuple):
    images: Array  # (N, C, H, W), floats in 0..1, channels-last in memory
    magnifications: Floats  # (N, 2): by how much each image's boxes must grow to undo its letterbox


class Backend(ABC):
    """What Detector and Classifier need. Threads may share one."""

    name: str
    precision: str
    concurrency = 1  # how many batches a stream should keep in flight, each on its own thread

    @abstractmethod
    def detect(self, images: Sequence[Pixels], wanted: BoxFilter) -> list[Boxes]: ...

    @abstractmethod
    def classify(self, images: Sequence[Pixels]) -> Floats:
        """Each class's probability, (N, classes). With a class tree, the product along the path from its root."""
