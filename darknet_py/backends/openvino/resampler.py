"""Applies a resize's taps on OpenVINO's threads, while torch's must rest."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ...cfg.layers.base import Shape
from ...export import libraries
from ...ops.resize import Taps, resample_in_torch
from ...utils.arrays import Pixels
from .request import Request


class Resampler:
    """The result always has the net's size, as OpenVINO fuses only fixed shapes. A letterbox takes a part of it."""

    def __init__(self, image: Shape, threads: int) -> None:
        self._height, self._values = image.height, image.width * image.channels
        self._request = Request(_model(self._height, self._values), "f32", threads)

    def __call__(self, pixels: Pixels, down: Taps, across: Taps, out: Tensor) -> None:
        if not (pixels.flags.c_contiguous and pixels.flags.writeable):  # it would have to be copied whole
            resample_in_torch(pixels, down, across, out)
            return
        place = out.numpy()
        is_whole = place.size == self._height * self._values
        result = place.reshape(self._height, -1) if is_whole else np.empty((self._height, self._values), np.float32)
        taps = [*_padded(down, self._height), *_padded(across, self._values)]
        self._request.run([pixels.reshape(len(pixels), -1), *taps], [result])
        if not is_whole:
            place[...] = result[: len(down.shares), : len(across.shares)].reshape(place.shape)


@lru_cache(maxsize=256)
def _padded(taps: Taps, length: int) -> list[NDArray[Any]]:
    return [np.pad(values, (0, length - len(values))) for values in (*taps.neighbours, taps.shares)]


def _model(height: int, values: int) -> Any:
    """Its inputs are an image as rows of bytes and, down and then across, both neighbours and the shares."""
    library = libraries.openvino()
    ops = library.opset13
    pixels = ops.parameter([-1, -1], np.uint8)
    down, across = ([ops.parameter([n], kind) for kind in (np.int32, np.int32, np.float32)] for n in (height, values))

    def blend(first: Any, second: Any, shares: Any) -> Any:
        return first + (second - first) * shares

    def along(rows: Any) -> Any:
        first, second = (ops.convert(ops.gather(rows, columns, 1), np.float32) for columns in across[:2])
        return blend(first, second, across[2])

    above, below = (along(ops.gather(pixels, rows, 0)) for rows in down[:2])
    result = ops.multiply(blend(above, below, ops.unsqueeze(down[2], 1)), np.float32(1 / 255))
    return library.Model([result], [pixels, *down, *across])
