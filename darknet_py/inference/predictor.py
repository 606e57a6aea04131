"""What detectors and classifiers share: images in, batched and decoded ahead, and one result for each."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import length_hint
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from PIL import Image

from ..backends.select import Runner, choose_device
from ..backends.upgrade import Extras
from ..cfg.graph import Graph
from ..errors import DarknetError
from ..export.calibration import Calibration, CalibrationImages
from ..io.images import ImageLike, to_pixels
from ..ops.resize import to_batch, usual_fit
from ..utils.arrays import Pixels
from ..utils.prefetch import map_ahead
from ..weights import Weights

Result = TypeVar("Result")
_MAX_BATCH = 32
# Values in the largest layer of a batch. Past this a CPU's cache, or a small card's memory, runs out.
_BATCH_VALUES = {"cpu": 1 << 22, "cuda": 1 << 27}
_BATCH_BYTES = {"cpu": 1 << 25, "cuda": 1 << 27}  # of decoded images


class Predictor(Generic[Result]):
    def __init__(
        self,
        graph: Graph,
        weights: Weights,
        device: str | torch.device | None,
        precision: str | None,
        calibration: CalibrationImages | None = None,
        fit: str | None = None,
        **extras: Any,
    ) -> None:
        self.graph, self.device = graph, choose_device(device, precision)
        samples = None if calibration is None else Calibration(calibration, graph, fit)
        self.fit = fit or usual_fit(graph)
        self.runner = Runner(graph, weights, self.device, precision, samples, Extras(**extras))
        largest = max(layer.shape.size for layer in graph.layers)
        self.batch_size = min(max(1, _BATCH_VALUES[self.device.type] // largest), _MAX_BATCH)

    @property
    def precision(self) -> str:
        """The precision in use, which turns from fp16 to fp32 if the net overflows."""
        return self.runner.precision

    @property
    def agreement(self) -> str:
        """For int8, a sentence on how closely it agreed with FP32 when it was calibrated."""
        return self.runner.agreement

    def warm_up(self) -> None:
        """Take up the fastest back end now, and not while the first images run."""
        self.runner.warm_up()

    def predict(self, batch: list[Pixels]) -> list[Result]:
        """One pass of the network over images that `read` gave."""
        raise NotImplementedError

    def stream_files(
        self, paths: Sequence[str], on_error: Callable[[DarknetError], None]
    ) -> Iterator[tuple[int, Pixels, Result]]:
        """Like `stream`, with each image's index and pixels. An unreadable one goes to `on_error` and is skipped."""
        self.runner.expect(len(paths))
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
            for pixels, found in zip(batch, self.predict(batch), strict=True):
                yield waiting.popleft(), pixels, found

    def read(self, image: ImageLike) -> Pixels:
        """An image as the array that the network sees, upright and with the net's channels."""
        return to_pixels(image, self.graph.input.channels)

    def _to_batch(self, batch: list[Pixels]) -> tuple[torch.Tensor, torch.Tensor]:
        compiled = self.runner.compiled
        return to_batch(batch, self.graph, self.device, self.fit, compiled.resampler if compiled else None)

    def _stream(self, images: Iterable[ImageLike], predict: Callable[[list[Pixels]], list[Result]]) -> Iterator[Result]:
        self.runner.expect(length_hint(images))
        frames = map_ahead(self.read, map(self._snapshot, images), is_quick=lambda each: isinstance(each, np.ndarray))
        batches = self._batches(frames)
        by_batch = map_ahead(predict, batches) if self.runner.fused else map(predict, batches)
        return (result for results in by_batch for result in results)

    def _snapshot(self, image: ImageLike) -> ImageLike:
        """A camera loop may reuse its buffer, or close its image, while we still hold the frame."""
        if isinstance(image, str | os.PathLike):
            return image
        pixels = self.read(image)
        return pixels if isinstance(image, Image.Image) else _copied(pixels)

    def _batches(self, frames: Iterable[Pixels]) -> Iterator[list[Pixels]]:
        batch = []
        for frame in frames:
            batch.append(frame)
            if len(batch) == self.batch_size or sum(pixels.size for pixels in batch) > _BATCH_BYTES[self.device.type]:
                yield batch
                batch = []
        if batch:
            yield batch


def _copied(pixels: Pixels) -> Pixels:
    return pixels[:, :, ::-1].copy()[:, :, ::-1] if pixels.strides[2] < 0 else pixels.copy()
