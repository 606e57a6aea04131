"""Rewrites an OpenVINO model's wide 3×3 convolutions as Winograd's products, which take up to 4 times fewer.

For a tile of the input d and a filter g, the output is Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A (Lavin and Gray, 2016). Summed over
the channels, each place in the tile is one matrix product.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...export import libraries
from ...utils.arrays import Floats
from .layout import as_convolution_output, channels_last, replace

# For each side of an output tile, best first: the points of interpolation that round least.
_POINTS = {4: (0, 1, -1, 0.5, -2), 3: (0, 1, -1, 2)}
_MIN_CHANNELS = 64  # below this, the transforms cost what the products save
_MIN_WORK = 1e9  # channels² × filters × pixels; below this, starting the threads on each further step does
_MIN_TILES = 25  # below this, reading the larger weights does
_MAX_WEIGHTS = 1 << 26  # they grow up to fourfold, and OpenVINO keeps two copies


def rewrite_as_winograd(model: Any) -> int:
    """Change a model for one image in place, and return the number of convolutions rewritten."""
    fitting = [(node, side) for node in model.get_ordered_ops() if (side := _tile_side(node))]
    room, count = _MAX_WEIGHTS, 0
    fitting.sort(key=lambda each: -math.prod(list(each[0].shape)[2:]))  # large outputs gain most for each weight
    for node, side in fitting:
        filters, channels, _, _ = node.input_value(1).shape
        if (weights := (side + 2) ** 2 * filters * channels) <= room:
            _replace(node, side)
            room, count = room - weights, count + 1
    return count


def _tile_side(node: Any) -> int | None:
    if node.get_type_name() != "Convolution" or node.input_value(1).get_node().get_type_name() != "Constant":
        return None
    filters, channels, *window = node.input_value(1).shape
    geometry = [node.get_attributes()[name] for name in ("strides", "dilations", "pads_begin", "pads_end")]
    if window != [3, 3] or geometry != [[1, 1]] * 4 or min(filters, channels) < _MIN_CHANNELS:
        return None
    _, _, height, width = node.shape
    if min(filters, channels) * filters * channels * height * width < _MIN_WORK:
        return None
    return next((side for side in _POINTS if -(-height // side) * -(-width // side) >= _MIN_TILES), None)


def _replace(node: Any, side: int) -> None:
    ops = libraries.openvino().opset13
    x, weight = node.input_value(0), node.input_value(1).get_node().data
    (_, channels, height, width), filters, places = x.shape, len(weight), (side + 2) ** 2
    a, g, b = _transforms(side)
    into_tiles, out_of_tiles = _tiling(height, width, side)

    def reshape(value: Any, *shape: int) -> Any:
        return ops.reshape(value, np.array(shape), False)

    def product(left: Any, right: Any, transposed: bool = False) -> Any:
        return ops.matmul(left, right, False, transposed)

    pixels = reshape(channels_last(x), -1, channels)
    tiles = product(b, reshape(ops.gather(pixels, into_tiles, 0), places, -1))
    spread = (g @ weight.reshape(-1, 9).T).reshape(places, filters, channels)
    tiles = product(reshape(tiles, places, -1, channels), ops.constant(spread, shared_memory=True), True)
    pixels = ops.gather(reshape(product(a, reshape(tiles, places, -1)), -1, filters), out_of_tiles, 0)
    replace(node.output(0), as_convolution_output(reshape(pixels, 1, height, width, filters)))


def _transforms(side: int) -> list[Floats]:
    """Aᵀ, G and Bᵀ, for flattened tiles."""

    def evaluation(terms: int) -> NDArray[np.float64]:
        """Of a polynomial, at the points and at infinity."""
        return np.vstack([np.vander(_POINTS[side], terms, increasing=True), np.eye(terms)[-1]])

    along_one_axis = evaluation(side).T, evaluation(3), np.linalg.inv(evaluation(side + 2)).T
    return [np.kron(matrix, matrix).astype(np.float32) for matrix in along_one_axis]


def _tiling(height: int, width: int, side: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The pixel for each place of each input tile, and the place in the output tiles for each pixel."""
    rows, columns = -(-height // side), -(-width // side)
    padding = [(1, rows * side - height + 1), (1, columns * side - width + 1)]
    # OpenVINO's Gather gives zeros for an index past the end.
    pixels = np.pad(np.arange(height * width).reshape(height, width), padding, constant_values=height * width)
    windows = np.lib.stride_tricks.sliding_window_view(pixels, (side + 2, side + 2))[::side, ::side]
    places = np.arange(side * side * rows * columns).reshape(side, side, rows, columns).transpose(2, 0, 3, 1)
    return windows.transpose(2, 3, 0, 1).flatten(), places.reshape(rows * side, -1)[:height, :width].flatten()
