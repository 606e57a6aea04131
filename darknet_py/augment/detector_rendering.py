"""Turns drawn augmentations into a batch of images, on the device."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from .detector_sampling import BLUR_BACKGROUND, Axis, Sample, Tile
from .effects import gaussian_blurred, recoloured
from .pixel_pool import PixelPool

_PIXELS_AT_ONCE = {"cpu": 1 << 18, "cuda": 1 << 24}  # on a CPU the steps should stay in its cache
_BACKGROUND_KERNEL = 17
_TRUTH_ROWS_STEP = 8  # few distinct shapes, and little padding
AugmentKernel = Callable[
    [Sequence[Sample], bool, PixelPool, Tensor], bool
]  # a faster way to fill the images, if it can


def render(
    samples: Sequence[Sample],
    channels: int,
    saturating: bool,
    device: torch.device,
    pool: PixelPool | None = None,
    augment_kernel: AugmentKernel | None = None,
) -> tuple[Tensor, Tensor]:
    """Channels-last images in 0..1, and their padded truths. `saturating` picks AlexeyAB's 8-bit colour limits."""
    pool = pool or PixelPool(device)
    height, width = len(samples[0].tiles[0].y.first), len(samples[0].tiles[0].x.first)
    images = torch.empty(len(samples), channels, height, width, device=device, memory_format=torch.channels_last)
    if not (augment_kernel and augment_kernel(samples, saturating, pool, images)):
        _augment(samples, saturating, pool, images)
    rows = -(-max(len(sample.truths) for sample in samples) // _TRUTH_ROWS_STEP) * _TRUTH_ROWS_STEP
    return images, _padded([sample.truths for sample in samples], rows, device)


def _augment(samples: Sequence[Sample], saturating: bool, pool: PixelPool, images: Tensor) -> None:
    _, channels, height, width = images.shape
    step = max(1, _PIXELS_AT_ONCE[pool.device.type] // (height * width))
    for start in range(0, len(samples), step):
        group = samples[start : start + step]
        blend = _tiles([sample.tiles[0] for sample in group], channels, saturating, pool)
        for layer in range(1, max(len(sample.tiles) for sample in group)):
            mixed = [index for index, sample in enumerate(group) if len(sample.tiles) > layer]
            blend[mixed] += _tiles([group[index].tiles[layer] for index in mixed], channels, saturating, pool)
        images[start : start + step] = blend


def _padded(tables: list[np.ndarray], rows: int, device: torch.device) -> Tensor:
    padded = np.zeros((len(tables), rows, tables[0].shape[1]), np.float32)
    for place, table in zip(padded, tables, strict=True):
        place[: len(table)] = table
    return torch.from_numpy(padded).to(device)


def _stacked(arrays: Sequence[np.ndarray], device: torch.device) -> Tensor:
    return torch.from_numpy(np.stack(arrays)).to(device)


def _tiles(tiles: list[Tile], channels: int, saturating: bool, pool: PixelPool) -> Tensor:
    device = pool.device
    images = recoloured(_resampled(tiles, channels, pool), [tile.colour for tile in tiles], saturating)
    if blurred := [index for index, tile in enumerate(tiles) if tile.blur]:
        images[blurred] = _blurred(images[blurred], [tiles[index] for index in blurred])
    for image, tile in zip(images, tiles, strict=True):
        if tile.noise:  # Darknet draws it into unsigned bytes, which loses the negative half
            generator = torch.Generator(device).manual_seed(tile.noise_seed)
            noise = torch.randn(image.shape, generator=generator, device=device).clamp_(min=0)
            image.add_(noise, alpha=tile.noise / 255).clamp_(max=1)
    if any(axis.weight.min() < 1 for tile in tiles for axis in (tile.x, tile.y)):
        images *= _outer([tile.y.weight for tile in tiles], [tile.x.weight for tile in tiles], device)
    return images


def _outer(by_row: list[np.ndarray], by_column: list[np.ndarray], device: torch.device) -> Tensor:
    return _stacked(by_row, device)[:, None, :, None] * _stacked(by_column, device)[:, None, None, :]


def _resampled(tiles: list[Tile], channels: int, pool: PixelPool) -> Tensor:
    """The sources share one buffer, so four gathers serve them all."""
    device, depth = pool.device, tiles[0].pixels.shape[2]
    buffer, starts = pool.place([tile.pixels for tile in tiles])
    x = Axis(*(np.stack(values) for values in zip(*(tile.x for tile in tiles), strict=True)))
    y = Axis(*(np.stack(values) for values in zip(*(tile.y for tile in tiles), strict=True)))
    widths = np.array([[tile.pixels.shape[1]] for tile in tiles])
    row_starts = [torch.from_numpy((starts[:, None] + rows * widths).astype(np.int32)).to(device) for rows in y[:2]]
    columns = [torch.from_numpy(indices).to(device) for indices in x[:2]]

    def tap(row_start: Tensor, column: Tensor) -> Tensor:
        index = row_start[:, :, None] + column[:, None]
        return buffer.index_select(0, index.flatten()).view(torch.uint8).view(*index.shape[:2], -1).float()

    x_share = torch.from_numpy(x.share.repeat(depth, 1)).to(device)[:, None]
    upper, lower = (tap(row, columns[0]).lerp_(tap(row, columns[1]), x_share) for row in row_starts)
    blended = upper.lerp_(lower, torch.from_numpy(y.share).to(device)[:, :, None])
    planes = blended.unflatten(2, (-1, depth)).permute(0, 3, 1, 2)[:, :channels].contiguous()
    fill = _stacked([tile.fill[:channels] for tile in tiles], device)[:, :, None, None]
    return torch.lerp(fill, planes, _outer(list(y.cover), list(x.cover), device)).div_(255)


def _blurred(images: Tensor, tiles: list[Tile]) -> Tensor:
    height, width = images.shape[2:]
    soft = gaussian_blurred(
        images, [_BACKGROUND_KERNEL if tile.blur == BLUR_BACKGROUND else tile.blur for tile in tiles]
    )
    sharp = [tile.corners if tile.blur == BLUR_BACKGROUND else tile.corners[:0] for tile in tiles]
    _, left, top, right, bottom = _padded(sharp, max(map(len, sharp)), images.device)[..., None].unbind(2)
    x, y = ((torch.arange(side, device=images.device) + 0.5) / side for side in (width, height))
    in_a_box = ((top <= y) & (y < bottom)).float().mT @ ((left <= x) & (x < right)).float() > 0
    return torch.where(in_a_box[:, None], images, soft)
