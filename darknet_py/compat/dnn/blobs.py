"""blobFromImage, with OpenCV's resizing, which is not Darknet's."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...backends.openvino.backend import limit_torch_threads
from ...errors import DarknetError
from ...utils.arrays import Floats

Scalar = float | Sequence[float]
Array = NDArray[Any]
CV_8U, CV_32F = 0, 5
_ONE = 2048  # in the fixed point with which OpenCV blends bytes


def blobFromImage(
    image: Array,
    scalefactor: float | None = 1.0,
    size: Sequence[int] | None = None,
    mean: Scalar | None = 0,
    swapRB: bool = False,
    crop: bool = False,
    ddepth: int = CV_32F,
) -> Array:
    return blobFromImages([image], scalefactor, size, mean, swapRB, crop, ddepth)


@limit_torch_threads()
def blobFromImages(
    images: Sequence[Array],
    scalefactor: Scalar | None = 1.0,
    size: Sequence[int] | None = None,
    mean: Scalar | None = 0,
    swapRB: bool = False,
    crop: bool = False,
    ddepth: int = CV_32F,
) -> Array:
    """(N, C, H, W), holding (pixel - mean) × scalefactor. `size` is (width, height), by default the first image's."""
    arrays = [_checked(image) for image in images]
    if len({array.shape[2] for array in arrays}) != 1:
        raise DarknetError("A blob needs at least one image, and the same channels in all. Check the list.")
    height, width, channels = arrays[0].shape
    if size is not None and min(size) > 0:
        width, height = map(int, size)
    blob = torch.empty(len(arrays), channels, height, width, dtype=torch.float32, device="cpu")
    order = [2, 1, 0, *range(3, channels)] if swapRB and channels > 2 else range(channels)
    for array, planes in zip(arrays, blob, strict=True):
        resized = _resize(array, width, height, bool(crop))
        for plane, channel in zip(planes, order, strict=True):
            plane.copy_(resized[..., channel])
    scale = np.asarray(1 if scalefactor is None else scalefactor, np.float32)
    values = blob.numpy()
    if mean is not None and np.any(mean):
        values -= per_channel(mean, channels)[:, None, None]
    values *= per_channel(scale, channels)[:, None, None] if scale.ndim else scale
    return values.astype(np.uint8) if ddepth == CV_8U else values


def per_channel(scalar: Any, channels: int) -> Floats:
    """As in a cv::Scalar, missing values are 0: a lone number is the first channel's."""
    return np.pad(np.asarray(scalar, np.float32).ravel(), (0, channels))[:channels]


def _checked(image: Array) -> Array:
    if image is None:
        raise DarknetError("The image is None, which is how cv2.imread says that it failed. Check the path.")
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3) or not pixels.size or pixels.dtype not in (np.uint8, np.float32):
        raise DarknetError(
            f"An array of {pixels.dtype} with shape {pixels.shape} is not an image. "
            "Give uint8 or float32 values, height x width x channels."
        )
    return np.atleast_3d(pixels)


def _resize(pixels: Array, width: int, height: int, crop: bool) -> Tensor:
    """INTER_LINEAR. For bytes it rounds as OpenCV does, so the net sees the very same numbers."""
    source_height, source_width, channels = pixels.shape
    if (source_height, source_width) == (height, width):
        return torch.from_numpy(np.require(pixels, requirements=["C", "W"]))
    zoom = float(max(np.float32(width / source_width), np.float32(height / source_height))) if crop else None
    rows, row_shares = _taps(source_height, height, zoom, False)
    columns, column_shares = _taps(source_width, width, zoom, True)
    used, rows = np.unique(rows, return_inverse=True)
    sampled = torch.from_numpy(np.ascontiguousarray(pixels[used])).view(len(used), -1)
    entries = torch.from_numpy((columns[..., None] * channels + np.arange(channels)).reshape(2, -1))
    left, right = (sampled.gather(1, side.expand(len(used), -1)) for side in entries)
    across, down = torch.from_numpy(column_shares.repeat(channels, 1)), torch.from_numpy(row_shares[..., None])
    above, below = torch.from_numpy(rows.reshape(2, -1))
    if pixels.dtype == np.float32:
        blended = left * across[0] + right * across[1]
        return (blended[above] * down[0] + blended[below] * down[1]).view(height, width, channels)
    across, down = ((shares * _ONE).round().int() for shares in (across, down))
    blended = left.int().mul_(across[0]).addcmul_(right.int(), across[1]).bitwise_right_shift_(4)
    upper, lower = (
        blended.index_select(0, side).mul_(share).bitwise_right_shift_(16)
        for side, share in zip((above, below), down, strict=True)
    )
    return upper.add_(lower).add_(2).bitwise_right_shift_(2).view(height, width, channels)


@lru_cache(maxsize=64)
def _taps(source: int, target: int, zoom: float | None, is_across: bool) -> tuple[NDArray[np.int64], Floats]:
    """Along an axis: each target's two neighbours, and their shares. With a zoom, the target is the middle part."""
    first = (round(source * zoom) - target) // 2 if zoom else 0
    places = ((np.arange(first, first + target) + 0.5) * (1 / (zoom or target / source)) - 0.5).astype(np.float32)
    if is_across:
        places = places.clip(0, source - 1)
    before = np.floor(places)
    neighbours = np.stack([before, before + 1]).astype(np.int64).clip(0, source - 1)
    return neighbours, np.stack([1 - (places - before), places - before])
