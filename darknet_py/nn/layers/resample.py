"""[upsample], [reorg], [reorg3d] and [crop], which change the width and height without any weights."""

import math
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor

from ...cfg.layers import resample as specs
from .base import LayerModule, implements


@implements(specs.Upsample)
class Upsample(LayerModule[specs.Upsample]):
    """Repeats each pixel. `upsample_cpu` in blas.c.

    YOLOv3 uses it to join coarse features to fine ones, as in a feature pyramid (Lin et al. 2016, arXiv:1612.03144).
    """

    def forward(self, x: Tensor) -> Tensor:
        stride = self.spec.stride
        x = x if self.spec.scale == 1 else self.spec.scale * x
        if stride < 0:
            return F.avg_pool2d(x, -stride, divisor_override=1)
        return F.interpolate(x, (x.shape[2] * stride, x.shape[3] * stride), mode="nearest-exact")


@implements(specs.Reorg3d)
class Reorg3d(LayerModule[specs.Reorg3d]):
    """Moves each s × s block of pixels into channels. `forward_reorg_layer` in AlexeyAB's reorg_layer.c."""

    def forward(self, x: Tensor) -> Tensor:
        s, (n, c, h, w) = self.spec.stride, x.shape
        blocks = x.reshape(n, c, h // s, s, w // s, s)
        return blocks.permute(0, 3, 5, 1, 2, 4).flatten(1, 3)  # (N, s × s × C, H / s, W / s)


@implements(specs.Reorg)
class Reorg(LayerModule[specs.Reorg]):
    """YOLOv2's "passthrough" layer (arXiv:1612.08242), which trades size for channels. `reorg_cpu` in blas.c.

    It was meant to do what [reorg3d] does. But Darknet indexes the input as if it had another shape, which shuffles the
    values. Trained weights depend on that shuffle, so `pixel_unshuffle` would give wrong results.
    """

    def forward(self, x: Tensor) -> Tensor:
        if self.spec.extra:
            return F.pad(x.flatten(1), (0, self.spec.extra))[:, :, None, None]  # (N, C × H × W + extra, 1, 1)
        return self._enlarged(x) if self.spec.reverse else self._shrunk(x)

    def _shrunk(self, x: Tensor) -> Tensor:
        s, (n, _, h, w) = self.spec.stride, x.shape
        if self.spec.flatten:
            shuffled = x.flatten(2).mT  # (N, H × W, C)
        else:
            misread = x.reshape(n, -1, h, s, w, s)  # (N, C / s², H, s, W, s)
            shuffled = misread.permute(0, 3, 5, 1, 2, 4)  # (N, s, s, C / s², H, W)
        return shuffled.reshape(n, -1, h // s, w // s)  # (N, C × s², H / s, W / s)

    def _enlarged(self, x: Tensor) -> Tensor:
        s, (n, c, h, w) = self.spec.stride, x.shape
        if self.spec.flatten:
            shuffled = x.reshape(n, h * w, c).mT  # (N, C, H × W)
        else:
            shuffled = x.reshape(n, s, s, -1, h, w).permute(0, 3, 4, 1, 5, 2)  # (N, C / s², H, s, W, s)
        return shuffled.reshape(n, -1, h * s, w * s)  # (N, C / s², H × s, W × s)


@implements(specs.Crop)
class Crop(LayerModule[specs.Crop]):
    """The middle of the image, or in training a random part with random colours. `forward_crop_layer_gpu`."""

    def forward(self, x: Tensor) -> Tensor:
        spec = self.spec
        height = x.shape[2] * spec.crop_height // spec.input.height  # in proportion, as training may change the size
        width = x.shape[3] * spec.crop_width // spec.input.width
        if self.training:
            return self._random_part(x, height, width)
        top, left = (x.shape[2] - height) // 2, (x.shape[3] - width) // 2
        return self._adjusted(x[:, :, top : top + height, left : left + width])

    def _adjusted(self, x: Tensor) -> Tensor:
        return x if self.spec.noadjust else 2 * x - 1

    def _random_part(self, x: Tensor, height: int, width: int) -> Tensor:
        """As on a GPU: each image has its own colours, offset, flip and angle."""
        options = cast(specs.CropTrainOptions, self.spec.train_options)
        count, channels, full_height, full_width = x.shape
        draws = torch.rand(4, count, 1, 1, device=x.device)
        saturation, exposure = _factors(options.saturation, x), _factors(options.exposure, x)
        value = x.amax(1, keepdim=True)
        shift = (torch.rand(channels, 1, 1, device=x.device) - 0.5) * options.shift
        x = self._adjusted(exposure * (value - (value - x) * saturation)) + shift

        # Where each output pixel comes from, measured from the centre: (N, 1, W) across, and (N, H, 1) down.
        across = torch.arange(width, device=x.device) + (full_width - width) * draws[0]
        across = torch.where((draws[1] > 0.5) & options.flip, full_width - 1 - across, across) - full_width / 2
        down = torch.arange(height, device=x.device)[:, None] + (full_height - height) * draws[2] - full_height / 2
        angle = math.radians(options.angle) * (2 * draws[3] - 1)
        turned = (angle.cos() * across - angle.sin() * down, angle.sin() * across + angle.cos() * down)
        grid = [(2 * place + 1) / side for place, side in zip(turned, (full_width, full_height), strict=True)]
        return F.grid_sample(x, torch.stack(grid, -1), align_corners=False)  # the grid is (N, H, W, 2)


def _factors(limit: float, x: Tensor) -> Tensor:
    """(N, 1, 1, 1): for each image a random factor between 1 and the limit, or its reciprocal."""
    amount, coin = torch.rand(2, len(x), 1, 1, 1, device=x.device).unbind()
    factors = amount * (limit - 1) + 1
    return torch.where(coin > 0.5, 1 / factors, factors)
