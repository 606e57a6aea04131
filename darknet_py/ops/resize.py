"""Fitting an image to a network's input, as Darknet does, and mapping boxes back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..cfg.graph import Graph
from ..cfg.layers.base import Shape
from ..utils.arrays import Pixels

FITS = LETTERBOX, STRETCH, CROP = "letterbox", "stretch", "crop"
Size = tuple[int, int]  # width, height
_LETTERBOX_GREY = 0.5
_WIDE = 4
_BAND_ROWS = 64  # for each thread


@dataclass(frozen=True, eq=False)
class Taps:
    """For each value along an axis of the result, the two that it is blended from."""

    neighbours: NDArray[np.int32]  # (2, values)
    shares: NDArray[np.float32]  # of the second


Resample = Callable[[Pixels, Taps, Taps, Tensor], None]  # fills the tensor by the taps down and across, in 0..1


def usual_fit(graph: Graph) -> str:
    """That of Darknet's `detector test` or `classifier predict`."""
    if graph.is_classifier:
        return LETTERBOX if graph.dialect.letterbox else CROP
    return LETTERBOX if graph.letterbox else STRETCH


def to_batch(
    images: list[Pixels],
    graph: Graph,
    device: torch.device | None = None,
    fit: str | None = None,
    resample: Resample | None = None,
) -> tuple[Tensor, Tensor]:
    """The network's channels-last input, and by how much each image's boxes must grow to undo its letterbox."""
    net, fit = graph.input, fit or usual_fit(graph)
    if fit == CROP and not graph.dialect.scales_before_cropping:
        images, fit = [_central_square(pixels) for pixels in images], STRETCH
    canvases = torch.empty(len(images), net.height, net.width, net.channels, dtype=torch.float32, device=device)
    magnifications = []
    for pixels, canvas in zip(images, canvases, strict=True):
        scaled = scaled_size(pixels.shape[1], pixels.shape[0], net, fit)
        _draw(
            pixels,
            scaled,
            scaled if fit == LETTERBOX else (net.width, net.height),
            canvas,
            resample or resample_in_torch,
        )
        magnifications.append((net.width / scaled[0], net.height / scaled[1]))
    return canvases.permute(0, 3, 1, 2), torch.tensor(magnifications, dtype=torch.float32, device="cpu")


def to_image(boxes: Tensor, magnification: Tensor) -> Tensor:
    """Boxes relative to the image, from boxes relative to the input. As in Darknet, it counts as exactly centred."""
    return torch.cat([(boxes[:, :2] - 0.5) * magnification + 0.5, boxes[:, 2:] * magnification], 1)


def _central_square(pixels: Pixels) -> Pixels:
    side = min(pixels.shape[:2])
    top, left = ((length - side) // 2 for length in pixels.shape[:2])
    return pixels[top : top + side, left : left + side]


def scaled_size(width: int, height: int, net: Shape, fit: str) -> Size:
    if fit == STRETCH:
        return net.width, net.height
    if fit == CROP:  # the shorter side becomes the net's width, whichever side it is
        return width * net.width // min(width, height), height * net.width // min(width, height)
    if net.width * height < net.height * width:
        return net.width, max(1, height * net.width // width)
    return max(1, width * net.height // height), net.height


def _draw(pixels: Pixels, scaled: Size, shown: Size, canvas: Tensor, resample: Resample) -> None:
    """Fill a float canvas, (H, W, C), with the image in 0..1. The resizing runs on the canvas's device."""
    width, height = shown
    if (height, width) != canvas.shape[:2]:
        canvas.fill_(_LETTERBOX_GREY)
    top, left = (canvas.shape[0] - height) // 2, (canvas.shape[1] - width) // 2
    _resize(pixels, scaled, canvas[top : top + height, left : left + width], resample)


def _resize(pixels: Pixels, scaled: Size, out: Tensor, resample: Resample) -> None:
    """Fill `out` with the middle of the scaled image: bilinear, with aligned corners and no antialiasing."""
    (source_height, source_width, channels), (height, width, _) = pixels.shape, out.shape
    channel_order = range(channels)
    if pixels.strides[2] < 0:  # the usual frame[:, :, ::-1], which NumPy would copy a byte at a time
        pixels, channel_order = pixels[:, :, ::-1], channel_order[::-1]
    elif (source_width, source_height) == scaled == (width, height):
        torch.mul(torch.from_numpy(np.array(pixels, order="C")).to(out.device), 1 / 255, out=out)
        return
    down, across = (
        _taps(source_height, scaled[1], height, range(1)),
        _taps(source_width, scaled[0], width, channel_order),
    )
    resample(pixels, down, across, out)


def resample_in_torch(pixels: Pixels, down: Taps, across: Taps, out: Tensor) -> None:
    """Only the rows that are sampled are copied, and on a CPU in bands that fit its cache."""
    height, width, channels = out.shape
    (_, row_shares), (columns, column_shares) = _on(out.device, down), _on(out.device, across)
    band_height = _BAND_ROWS * torch.get_num_threads() if out.is_cpu else height
    for start in range(0, height, band_height):
        band = slice(start, start + band_height)
        rows = np.ascontiguousarray(pixels[down.neighbours[:, band].ravel()])
        sampled = torch.from_numpy(rows).to(out.device).flatten(1)
        if pixels.shape[1] > _WIDE * width:  # converting whole rows would cost more than picking from twice as many
            neighbours = _blend_halves(_picked(sampled, columns).float(), 0, row_shares[band, None])
        else:
            neighbours = _picked(_blend_halves(sampled.float(), 0, row_shares[band, None]), columns)
        torch.mul(_blend_halves(neighbours, 1, column_shares).view(-1, width, channels), 1 / 255, out=out[band])


@lru_cache(maxsize=256)
def _on(device: torch.device, taps: Taps) -> tuple[Tensor, Tensor]:
    return torch.from_numpy(taps.neighbours.ravel()).to(device, torch.int64), torch.from_numpy(taps.shares).to(device)


def _picked(rows: Tensor, columns: Tensor) -> Tensor:
    return rows.gather(1, columns.expand(rows.shape[0], -1))


def _blend_halves(values: Tensor, axis: int, shares: Tensor) -> Tensor:
    first, second = values.chunk(2, axis)
    return first.lerp_(second, shares)


@lru_cache(maxsize=256)
def _taps(source: int, scaled: int, shown: int, channel_order: range) -> Taps:
    places = (np.arange(shown) + int((scaled - shown) / 2)).clip(0, scaled - 1)  # past the image, its edge repeats
    positions = places.astype(np.float32) * np.float32((source - 1) / max(1, scaled - 1))
    positions[places == scaled - 1] = source - 1
    first = positions.astype(np.int64)
    neighbours = np.concatenate([first, np.minimum(first + 1, source - 1)])
    indices = (neighbours[:, None] * len(channel_order) + channel_order).ravel()
    shares = np.repeat(positions - first.astype(np.float32), len(channel_order))
    return Taps(indices.astype(np.int32).reshape(2, -1), shares)
