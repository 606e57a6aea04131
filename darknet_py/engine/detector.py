"""Pictures in, boxes out."""

import copy
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self, cast, overload

import numpy as np
import torch
from PIL import Image

from ..boxes import nms, to_corners
from ..cfg.graph import Graph, read_graph
from ..detections import Detections
from ..errors import DarknetError
from ..files import StrPath
from ..images import Picture, Pixels, to_pixels
from ..names import choose_names
from ..nn.heads import Candidates, Head
from ..nn.network import Network, module_for
from ..placement import to_batch, to_picture
from ..prefetch import map_ahead
from ..weights import Weights, read_weights, require_sound
from .runner import Runner, choose_device

_MAX_BATCH = 32
# Values in the largest layer of a batch. Past this a CPU's cache, or a small card's memory, runs out.
_BATCH_VALUES = {"cpu": 1 << 22, "cuda": 1 << 27}
_MAX_BATCH_BYTES = 1 << 27  # of decoded pictures


class Detector:
    """Finds objects with a Darknet model, on the tuned path. Threads may share one.

    `names` is a .names file or a list. `device` is "cpu", "cuda" or "cuda:N"; a GPU is used if there is one.
    `precision` is "fp32" (the CPU's default), "fp16" (CUDA's) or "bf16". `size` is (width, height), in place of the
    cfg's. A box is reported if its score is over `threshold` and no better one overlaps it by more than `nms`.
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
        size: tuple[int, int] | None = None,
        threshold: float = 0.25,
        nms: float = 0.45,
        cpu_parity: bool = False,
    ) -> None:
        graph = read_graph(cfg, weights, dialect=dialect, size=size, cpu_parity=cpu_parity)
        classes = graph.classes
        arrays = read_weights(weights, graph)
        require_sound(weights, graph, arrays)
        self.names, self.names_origin = choose_names(names, classes, cfg, weights)
        self._prepare(graph, arrays, device, precision, threshold, nms)

    @classmethod
    def from_network(
        cls, network: Network, *, precision: str | None = None, threshold: float = 0.25, nms: float = 0.45
    ) -> Self:
        """A detector with a network's present weights, on its device. Classes are named by number."""
        detector = cls.__new__(cls)
        detector.names, detector.names_origin = tuple(map(str, range(network.graph.classes))), "numbers"
        device = next(network.parameters()).device
        detector._prepare(network.graph, copy.deepcopy(network.weights()), device, precision, threshold, nms)
        return detector

    def _prepare(
        self,
        graph: Graph,
        arrays: Weights,
        device: str | torch.device | None,
        precision: str | None,
        threshold: float,
        nms: float,
    ) -> None:
        self.graph, self.device = graph, choose_device(device)
        self.threshold, self.nms = _fraction("threshold", threshold), _fraction("NMS overlap", nms)
        self._runner = Runner(graph, arrays, self.device, precision)
        self._heads = [cast(Head[Any], module_for(head, {})).to(self.device) for head in graph.heads]
        largest = max(layer.shape.size for layer in graph.layers)
        self.batch_size = min(max(1, _BATCH_VALUES[self.device.type] // largest), _MAX_BATCH)

    @property
    def precision(self) -> str:
        """The precision in use, which turns from fp16 to fp32 if the net overflows."""
        return self._runner.precision

    @overload
    def __call__(self, pictures: Picture, threshold: float | None = None) -> Detections: ...
    @overload
    def __call__(
        self, pictures: list[Picture] | tuple[Picture, ...], threshold: float | None = None
    ) -> list[Detections]: ...

    def __call__(
        self, pictures: Picture | list[Picture] | tuple[Picture, ...], threshold: float | None = None
    ) -> Detections | list[Detections]:
        """Detect in a path, a PIL image or an H×W×C uint8 RGB array. A list gives a list."""
        if isinstance(pictures, list | tuple):
            return list(self.stream(pictures, threshold))
        return self._detect([self.read(pictures)], threshold)[0]

    def stream(self, pictures: Iterable[Picture], threshold: float | None = None) -> Iterator[Detections]:
        """Detect in any number of pictures, in order: decoded ahead, in batches, in constant memory."""
        frames = map_ahead(self.read, map(self._snapshot, pictures))
        return (found for batch in self._batches(frames) for found in self._detect(batch, threshold))

    def stream_files(
        self, paths: Sequence[str], on_error: Callable[[DarknetError], None]
    ) -> Iterator[tuple[int, Pixels, Detections]]:
        """Like `stream`, with each picture's index and pixels. An unreadable one goes to `on_error` and is skipped."""
        waiting: deque[int] = deque()

        def try_read(path: str) -> Pixels | DarknetError:
            try:
                return self.read(path)
            except DarknetError as error:
                return error

        def readable() -> Iterator[Pixels]:
            for index, outcome in enumerate(map_ahead(try_read, paths)):
                if isinstance(outcome, DarknetError):
                    on_error(outcome)
                else:
                    waiting.append(index)
                    yield outcome

        for batch in self._batches(readable()):
            for pixels, found in zip(batch, self._detect(batch, None), strict=True):
                yield waiting.popleft(), pixels, found

    def read(self, picture: Picture) -> Pixels:
        """A picture as the array that the detector sees, upright and with the net's channels."""
        return to_pixels(picture, self.graph.input.channels)

    def _snapshot(self, picture: Picture) -> Picture:
        """A camera loop may reuse its buffer, or close its image, while we still hold the frame."""
        if isinstance(picture, str | os.PathLike):
            return picture
        pixels = self.read(picture)
        return pixels if isinstance(picture, Image.Image) else _copied(pixels)

    def _batches(self, frames: Iterable[Pixels]) -> Iterator[list[Pixels]]:
        batch = []
        for frame in frames:
            batch.append(frame)
            if len(batch) == self.batch_size or sum(pixels.size for pixels in batch) > _MAX_BATCH_BYTES:
                yield batch
                batch = []
        if batch:
            yield batch

    @torch.inference_mode()
    def _detect(self, batch: list[Pixels], threshold: float | None) -> list[Detections]:
        threshold = self.threshold if threshold is None else _fraction("threshold", threshold)
        images, magnifications = to_batch(batch, self.graph, self.device)
        with torch.autocast(self.device.type, enabled=False):
            outputs = zip(self._heads, self._runner(images), strict=True)
            by_head = [head.candidates(x, self.graph.input[1:], threshold) for head, x in outputs]
        found = Candidates(*(torch.cat(column).cpu() for column in zip(*by_head, strict=True)))
        return self._select(found, magnifications, batch)

    def _select(self, found: Candidates, magnifications: torch.Tensor, batch: list[Pixels]) -> list[Detections]:
        # Darknet suppresses in the picture's proportions, which matters where NMS measures distances.
        boxes = to_picture(found.boxes, magnifications[found.image])
        groups = found.image * len(self.names) + found.classes
        kept = nms(boxes, found.scores, groups, self.nms, self.graph.heads[-1].nms_distance_power)
        image, relative, scores, classes = (column[kept] for column in found._replace(boxes=boxes))
        corners = to_corners(relative).numpy()
        results = []
        for index, pixels in enumerate(batch):
            rows = np.flatnonzero(image.numpy() == index)
            xyxy = corners[rows] * np.array(pixels.shape[1::-1] * 2, np.float32)
            results.append(
                Detections(xyxy, scores.numpy()[rows], classes.numpy()[rows], relative.numpy()[rows], self.names)
            )
        return results


def _copied(pixels: Pixels) -> Pixels:
    return pixels[:, :, ::-1].copy()[:, :, ::-1] if pixels.strides[2] < 0 else pixels.copy()


def _fraction(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise DarknetError(f"The {name} is {value}. Give a fraction from 0 to 1, such as 0.25 for 25%.")
    return value
