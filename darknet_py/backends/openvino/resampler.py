"""Darknet's resize on OpenVINO's threads, which is several times faster than NumPy."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...cfg.layers.base import Shape
from ...export import libraries
from ...ops.fit import Taps
from ...utils.arrays import Floats, Pixels
from .request import Requests


class Resampler:
    """A `Resample`. The model's result always has the net's size, as OpenVINO fuses only fixed shapes."""

    def __init__(self, requests: Requests) -> None:
        self._requests = requests
        self._height, self._values = requests.output_shapes[0]

    def __call__(self, pixels: Pixels, down: Taps, across: Taps, out: Floats) -> None:
        rows, columns = _padded(down, self._height), _padded(across, self._values)
        if not (pixels.flags.c_contiguous and pixels.flags.writeable):  # copy only the rows that are sampled
            used, renumbered = np.unique(np.concatenate(rows[:2]), return_inverse=True)
            pixels, rows = np.ascontiguousarray(pixels[used]), [*renumbered.astype(np.int32).reshape(2, -1), rows[2]]
        is_whole = out.size == self._height * self._values  # a letterbox fills only a part
        result = out.reshape(self._height, -1) if is_whole else np.empty((self._height, self._values), np.float32)
        self._requests.run([pixels.reshape(len(pixels), -1), *rows, *columns], [result])
        if not is_whole:
            out[...] = result[: len(down.shares), : len(across.shares)].reshape(out.shape)


@lru_cache(maxsize=256)
def _padded(taps: Taps, length: int) -> list[NDArray[Any]]:
    return [np.pad(values, (0, length - len(values))) for values in (*taps.neighbours, taps.shares)]


def resampling_model(net: Shape) -> Any:
    """Its inputs are an image as rows of bytes and, down and then across, both neighbours and the shares."""
    height, values = net.height, net.width * net.channels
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
