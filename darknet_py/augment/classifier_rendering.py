"""Turns a classifier's drawn crops into a batch of images, on the device."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .classifier_sampling import Crop, CropSample, Size
from .detector_sampling import UNCHANGED_COLOUR
from .effects import gaussian_blurred, recoloured
from .upload import upload

_PIXELS_AT_ONCE_ON_CPU, _PIXELS_AT_ONCE = 1 << 17, 1 << 22


def render_crops(samples: Sequence[CropSample], channels: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Channels-last images in 0..1, and a row of truths for each."""
    width, height = size = samples[0].size
    images = torch.empty(len(samples), channels, height, width, device=device, memory_format=torch.channels_last)
    step = max(1, (_PIXELS_AT_ONCE_ON_CPU if images.is_cpu else _PIXELS_AT_ONCE) // (height * width))
    for start in range(0, len(samples), step):
        images[start : start + step] = _mixed(samples[start : start + step], size, channels, device)
    return images, upload([np.stack([sample.truth for sample in samples])], device)[0]


def _mixed(samples: Sequence[CropSample], size: Size, channels: int, device: torch.device) -> Tensor:
    crops = [sample.crops[0] for sample in samples] + [crop for sample in samples for crop in sample.crops[1:]]
    drawn = _drawn(crops, size, channels, device)
    images = drawn[: len(samples)]
    patches = [(index, patch) for index, sample in enumerate(samples) for patch in sample.patches]
    for layer, (index, ((left, top, right, bottom), opacity)) in enumerate(patches, len(samples)):
        images[index, :, top:bottom, left:right].lerp_(drawn[layer, :, top:bottom, left:right], opacity)
    if blurred := [index for index, sample in enumerate(samples) if sample.blur]:
        (which,) = upload([np.array(blurred)], device)
        images[which] = gaussian_blurred(images[which], [samples[index].blur for index in blurred])
    return images


def _drawn(crops: list[Crop], size: Size, channels: int, device: torch.device) -> Tensor:
    by_shape = defaultdict(list)  # sources of one shape are resampled together
    for index, crop in enumerate(crops):
        by_shape[crop.pixels.shape].append(index)
    tables = [np.array([_normalised(crop) for crop in crops], "f4"), np.array([crop.colour for crop in crops], "f4")]
    for alike in by_shape.values():
        tables += [np.array(alike), np.stack([crops[index].pixels for index in alike])]
    matrices, colours, *groups = upload(tables, device)

    per_column, per_row, origin = matrices[..., None, None].unbind(2)
    x, y = (torch.arange(side, device=device) for side in size)
    grids = (origin + per_row * y[:, None] + per_column * x).permute(0, 2, 3, 1)  # (N, H, W, 2)
    images = torch.empty(len(crops), channels, *size[::-1], device=device)
    for which, sources in zip(groups[::2], groups[1::2], strict=True):
        planes = sources.float().permute(0, 3, 1, 2)[:, :channels]
        images[which] = F.grid_sample(planes, grids[which], align_corners=False)
    images.div_(255)
    is_recoloured = any(crop.colour != UNCHANGED_COLOUR for crop in crops)
    return recoloured(images, colours, saturating=False) if is_recoloured else images


def _normalised(crop: Crop) -> np.ndarray:
    """The crop's matrix, for an image whose edges are at -1 and 1."""
    sides = np.array(crop.pixels.shape[1::-1])
    matrix: np.ndarray = crop.matrix * (2 / sides[:, None])
    matrix[:, 2] += 1 / sides - 1
    return matrix
