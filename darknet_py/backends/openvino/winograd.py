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
_MAX_WEIGHTS = 1 << 27  # in all, after they have grown up to fourfold
_BLOCKS = (64, 48, 32)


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
    # The filters are multiplied in blocks as wide as OpenVINO's kernel. It then reads them straight from the cache's
    # file, and makes no rearranged copy.
    block = next((size for size in _BLOCKS if filters % size == 0), filters)
    blocks = filters // block
    transformed = (g @ weight.reshape(-1, 9).T).reshape(places, blocks, block, channels).swapaxes(2, 3).copy()

    def reshape(value: Any, *shape: int) -> Any:
        return ops.reshape(value, np.array(shape), False)

    def product(left: Any, right: Any) -> Any:
        return ops.matmul(left, right, False, False)

    y = ops.gather(reshape(channels_last(x), -1, channels), _into_tiles(height, width, side), 0)  # (places·tiles, C)
    y = product(b, reshape(y, places, -1))  # (places, tiles·C)
    y = product(reshape(y, places, 1, -1, channels), transformed)  # (places, blocks, tiles, block)
    y = product(a, reshape(y, places, -1))  # (side², blocks·tiles·block)
    y = ops.gather(reshape(y, -1, block), _out_of_tiles(height, width, side, blocks), 0)  # (H·W·blocks, block)
    replace(node.output(0), as_convolution_output(reshape(y, 1, height, width, filters)))


def _transforms(side: int) -> list[Floats]:
    """Aᵀ, G and Bᵀ, for flattened tiles."""

    def evaluation(terms: int) -> NDArray[np.float64]:
        """Of a polynomial, at the points and at infinity."""
        return np.vstack([np.vander(_POINTS[side], terms, increasing=True), np.eye(terms)[-1]])

    along_one_axis = evaluation(side).T, evaluation(3), np.linalg.inv(evaluation(side + 2)).T
    return [np.kron(matrix, matrix).astype(np.float32) for matrix in along_one_axis]


def _into_tiles(height: int, width: int, side: int) -> NDArray[np.int64]:
    """The pixel for each place of each input tile. Tiles overlap by 2, and hang over the edges."""
    rows, columns = -(-height // side), -(-width // side)
    padding = [(1, rows * side - height + 1), (1, columns * side - width + 1)]
    # OpenVINO's Gather gives zeros for an index past the end.
    pixels = np.pad(np.arange(height * width).reshape(height, width), padding, constant_values=height * width)
    windows = np.lib.stride_tricks.sliding_window_view(pixels, (side + 2, side + 2))[::side, ::side]
    return windows.transpose(2, 3, 0, 1).flatten()  # (place y, place x, tile y, tile x)


def _out_of_tiles(height: int, width: int, side: int, blocks: int) -> NDArray[np.int64]:
    """For each pixel and block of filters, its row among the output tiles."""
    rows, columns = -(-height // side), -(-width // side)
    numbers = np.arange(side * side * blocks * rows * columns).reshape(side, side, blocks, rows, columns)
    by_pixel = numbers.transpose(3, 0, 4, 1, 2).reshape(rows * side, columns * side, blocks)
    return by_pixel[:height, :width].flatten()
