"""Turns a classifier's drawn crops into a batch of images, on the device."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .classifier_sampling import Crop, CropSample, Size
from .effects import gaussian_blurred, recoloured

_PIXELS_AT_ONCE = {"cpu": 1 << 17, "cuda": 1 << 22}


def render_crops(samples: Sequence[CropSample], channels: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Channels-last images in 0..1, and a row of truths for each."""
    width, height = size = samples[0].size
    images = torch.empty(len(samples), channels, height, width, device=device, memory_format=torch.channels_last)
    step = max(1, _PIXELS_AT_ONCE[device.type] // (height * width))
    for start in range(0, len(samples), step):
        images[start : start + step] = _mixed(samples[start : start + step], size, channels, device)
    return images, torch.from_numpy(np.stack([sample.truth for sample in samples])).to(device)


def _mixed(samples: Sequence[CropSample], size: Size, channels: int, device: torch.device) -> Tensor:
    crops = [sample.crops[0] for sample in samples] + [crop for sample in samples for crop in sample.crops[1:]]
    drawn = recoloured(_resampled(crops, size, channels, device), [crop.colour for crop in crops], saturating=False)
    images = drawn[: len(samples)]
    patches = [(index, patch) for index, sample in enumerate(samples) for patch in sample.patches]
    for layer, (index, ((left, top, right, bottom), opacity)) in enumerate(patches, len(samples)):
        images[index, :, top:bottom, left:right].lerp_(drawn[layer, :, top:bottom, left:right], opacity)
    if blurred := [index for index, sample in enumerate(samples) if sample.blur]:
        images[blurred] = gaussian_blurred(images[blurred], [samples[index].blur for index in blurred])
    return images


def _resampled(crops: list[Crop], size: Size, channels: int, device: torch.device) -> Tensor:
    matrices = torch.from_numpy(np.stack([_normalised(crop) for crop in crops]).astype(np.float32)).to(device)
    per_column, per_row, origin = matrices[..., None, None].unbind(2)
    x, y = (torch.arange(side, device=device) for side in size)
    grids = (origin + per_row * y[:, None] + per_column * x).permute(0, 2, 3, 1)
    by_shape = defaultdict(list)
    for index, crop in enumerate(crops):
        by_shape[crop.pixels.shape].append(index)
    images = torch.empty(len(crops), channels, *size[::-1], device=device)
    for alike in by_shape.values():
        sources = torch.from_numpy(np.stack([crops[index].pixels for index in alike])).to(device)
        planes = sources.float().permute(0, 3, 1, 2)[:, :channels]
        images[alike] = F.grid_sample(planes, grids[alike], align_corners=False)
    return images.div_(255)


def _normalised(crop: Crop) -> np.ndarray:
    """The crop's matrix, for an image whose edges are at -1 and 1."""
    sides = np.array(crop.pixels.shape[1::-1])
    matrix: np.ndarray = crop.matrix * (2 / sides[:, None])
    matrix[:, 2] += 1 / sides - 1
    return matrix
