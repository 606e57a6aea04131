"""Images in, boxes out."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self, overload

import numpy as np
import torch

from ..cfg.graph import Graph, read_graph
from ..errors import DarknetError
from ..export.calibration import CalibrationImages
from ..io.images import ImageLike
from ..io.names import choose_names
from ..nn.network import Network
from ..ops.boxes import to_corners
from ..results.detections import Detections
from ..utils.arrays import Floats, Pixels
from ..utils.files import StrPath
from ..weights import read_valid_weights
from .postprocess import Boxes, Postprocessor
from .predictor import Predictor


class Detector(Predictor[Detections]):
    """Finds objects with a Darknet model, on the tuned path. Threads may share one.

    `names` is a .names file or a list. `device` is "cpu", "cuda" or "cuda:N"; a GPU is used if there is one.
    `precision` is "fp32" (the CPU's default), "fp16" (CUDA's), "bf16", or "int8" with a folder or list of typical
    images as `calibration`. `size` is (width, height), in place of the cfg's.
    A box is reported if its score is over `threshold` and no better one overlaps it by more than `nms`.
    `letterbox` overrides how images are fitted. With a class tree, `hier_thresh` is how sure a finer class must be.
    """

    def __init__(
        self,
        cfg: StrPath,
        weights: StrPath,
        *,
        names: StrPath | Sequence[str] | None = None,
        dialect: str | None = None,
        device: str | torch.device | None = None,
        precision: str | None = None,
        calibration: CalibrationImages | None = None,
        size: tuple[int, int] | None = None,
        threshold: float = 0.25,
        nms: float = 0.45,
        letterbox: bool | None = None,
        hier_thresh: float = 0.5,
        cpu_parity: bool = False,
    ) -> None:
        graph = read_graph(cfg, weights, dialect=dialect, size=size, cpu_parity=cpu_parity)
        if letterbox is not None:
            graph = graph.with_net_keys(letter_box=int(letterbox))
        classes = graph.classes
        arrays = read_valid_weights(weights, graph)
        self.names, self.names_origin = choose_names(names, classes, cfg, weights)
        self._prepare(threshold, nms, graph, arrays, device, precision, calibration)
        for head in self.heads:
            head.hier_thresh = _fraction("hier_thresh", hier_thresh)

    @classmethod
    def from_network(
        cls, network: Network, *, precision: str | None = None, threshold: float = 0.25, nms: float = 0.45
    ) -> Self:
        """A detector with a network's present weights, on its device. Classes are named by number."""
        detector = cls.__new__(cls)
        detector.names, detector.names_origin = tuple(map(str, range(network.graph.classes))), "numbers"
        device = next(network.parameters()).device
        arrays = copy.deepcopy(network.weights())
        detector._prepare(threshold, nms, network.graph, arrays, device, precision, keep_on_disk=False)
        return detector

    def _prepare(self, threshold: float, nms: float, graph: Graph, *arguments: Any, **options: Any) -> None:
        self.threshold, self.nms = _fraction("threshold", threshold), _fraction("NMS overlap", nms)
        self._postprocessor = Postprocessor(graph)
        super().__init__(graph, *arguments, prepare_decoding=self._postprocessor.prepare, **options)
        self.heads = self._postprocessor.to(self.device).heads

    @overload
    def __call__(self, images: ImageLike, threshold: float | None = None) -> Detections: ...
    @overload
    def __call__(
        self, images: list[ImageLike] | tuple[ImageLike, ...], threshold: float | None = None
    ) -> list[Detections]: ...

    def __call__(
        self, images: ImageLike | list[ImageLike] | tuple[ImageLike, ...], threshold: float | None = None
    ) -> Detections | list[Detections]:
        """Detect in a path, a PIL image or an H×W×C uint8 RGB array. A list gives a list."""
        if isinstance(images, list | tuple):
            return list(self.stream(images, threshold))
        return self.predict([self.read(images)], threshold)[0]

    def stream(self, images: Iterable[ImageLike], threshold: float | None = None) -> Iterator[Detections]:
        """Detect in any number of images, in order: decoded ahead, in batches, in constant memory."""
        return self._stream(images, lambda batch: self.predict(batch, threshold))

    def predict(self, batch: list[Pixels], threshold: float | None = None) -> list[Detections]:
        threshold = self.threshold if threshold is None else _fraction("threshold", threshold)
        with self.runner.inference():
            if (fused := self.runner.fused) and (tables := fused.boxes(batch, self.heads, threshold, self.nms)):
                return [self._from_rows(rows, pixels) for rows, pixels in zip(tables, batch, strict=True)]
            images, magnifications = self._to_batch(batch)
            found = self._postprocessor.select(self.runner(images), magnifications, threshold, self.nms)
        return [self._detections(found, index, pixels) for index, pixels in enumerate(batch)]

    def _detections(self, found: Boxes, index: int, pixels: Pixels) -> Detections:
        rows = found.image == index
        xyxy = _in_pixels(found.corners[rows], pixels)
        return Detections(xyxy, found.scores[rows], found.classes[rows], found.boxes[rows], self.names)

    def _from_rows(self, rows: Floats, pixels: Pixels) -> Detections:
        xyxy = _in_pixels(to_corners(torch.from_numpy(rows[:, :4])).numpy(), pixels)
        return Detections(xyxy, rows[:, 4], rows[:, 5].astype(np.int64), rows[:, :4], self.names)


def _in_pixels(corners: Floats, pixels: Pixels) -> Floats:
    return corners * np.array(pixels.shape[1::-1] * 2, np.float32)


def _fraction(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise DarknetError(f"The {name} is {value}. Give a fraction from 0 to 1, such as 0.25 for 25%.")
    return value
