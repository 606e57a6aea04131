"""Darknet's changes of colour and its blur, on whole batches."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .upload import upload


def recoloured(images: Tensor, colours: Tensor, saturating: bool) -> Tensor:
    """In place, through HSV. `colours` has a row for each image: the hue's shift, and factors for the other two.

    A fourth channel is left alone, and a grey image has only its exposure changed.
    """
    hue_shift, saturation, exposure = colours[:, :, None, None, None].unbind(1)
    if images.shape[1] < 3:
        return images.mul_(exposure).clamp_(max=1)
    red, green, blue = images[:, :3].split(1, 1)
    value = torch.maximum(torch.maximum(red, green), blue)
    chroma = value - torch.minimum(torch.minimum(red, green), blue)
    # The hue in sixths of the circle: how far it is from red, to the side that green and blue decide.
    from_red = (green + blue).sub_(red).sub_(value).add_(chroma, alpha=2).div_(chroma + 1e-12)
    hue = torch.where(green < blue, 6 - from_red, from_red).add_(6 * hue_shift)
    purity = chroma.div_(value + 1e-12).mul_(saturation)
    value = value.mul_(exposure)
    if saturating:
        hue, purity, value = hue.clamp_(min=0), purity.clamp_(max=1), value.clamp_(max=1)
    # A channel is full within one sixth of its own hue, and falls to the minimum over the next.
    around = (hue - torch.arange(0, 6, 2, device=images.device)[:, None, None]).div_(6)
    distance = around.sub_(around.round()).abs_().mul_(6)
    torch.addcmul(value, distance.sub_(1).clamp_(0, 1), purity.mul_(value), value=-1, out=images[:, :3]).clamp_(0, 1)
    return images


def gaussian_blurred(images: Tensor, kernel_sizes: list[int]) -> Tensor:
    count, channels, height, width = images.shape
    sizes = np.array(kernel_sizes)[:, None] | 1
    radius = min(int(sizes.max()) // 2, height - 1, width - 1)
    offsets = np.arange(-radius, radius + 1)
    deviations = 0.3 * ((sizes - 1) / 2 - 1) + 0.8  # OpenCV's choice for a kernel size
    weights = np.exp(-0.5 * (offsets / deviations) ** 2) * (abs(offsets) <= sizes // 2)
    weights = (weights / weights.sum(1, keepdims=True)).repeat(channels, 0).astype(np.float32)
    kernels = upload([weights], images.device)[0][:, None]
    planes = F.pad(images, (radius,) * 4, mode="reflect").flatten(0, 1)
    for kernel in (kernels[:, :, None], kernels[..., None]):
        planes = F.conv2d(planes, kernel, groups=count * channels)
    return planes.view(images.shape)
