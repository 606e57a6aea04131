"""[upsample], [reorg], [reorg3d] and [crop]."""

import math
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor

from ...cfg.layers import resample as specs
from ...cfg.layers.resample import CropTrainOptions
from .base import LayerModule, implements


@implements(specs.Crop)
class Crop(LayerModule[specs.Crop]):
    def forward(self, x: Tensor) -> Tensor:
        spec = self.spec
        height = x.shape[2] * spec.crop_height // spec.input.height  # as when training changes the size
        width = x.shape[3] * spec.crop_width // spec.input.width
        if self.training:
            return self._random_part(x, height, width)
        top, left = (x.shape[2] - height) // 2, (x.shape[3] - width) // 2
        return self._adjusted(x[:, :, top : top + height, left : left + width])

    def _adjusted(self, x: Tensor) -> Tensor:
        return x if self.spec.noadjust else 2 * x - 1

    def _random_part(self, x: Tensor, height: int, width: int) -> Tensor:
        """As on a GPU: each image has its own colours, offset, flip and angle."""
        options, (count, channels, full_height, full_width) = cast(CropTrainOptions, self.spec.train_options), x.shape
        draws = torch.rand(4, count, 1, 1, device=x.device)
        saturation, exposure = _factors(options.saturation, x), _factors(options.exposure, x)
        value = x.amax(1, keepdim=True)
        shift = (torch.rand(channels, 1, 1, device=x.device) - 0.5) * options.shift
        x = self._adjusted(exposure * (value - (value - x) * saturation)) + shift

        across = torch.arange(width, device=x.device) + (full_width - width) * draws[0]
        across = torch.where((draws[1] > 0.5) & options.flip, full_width - 1 - across, across) - full_width / 2
        down = torch.arange(height, device=x.device)[:, None] + (full_height - height) * draws[2] - full_height / 2
        angle = math.radians(options.angle) * (2 * draws[3] - 1)
        turned = (angle.cos() * across - angle.sin() * down, angle.sin() * across + angle.cos() * down)
        grid = [(2 * place + 1) / side for place, side in zip(turned, (full_width, full_height), strict=True)]
        return F.grid_sample(x, torch.stack(grid, -1), align_corners=False)


def _factors(limit: float, x: Tensor) -> Tensor:
    """For each image, one between 1 and the limit, or the reciprocal of that."""
    amount, coin = torch.rand(2, len(x), 1, 1, 1, device=x.device).unbind()
    factors = amount * (limit - 1) + 1
    return torch.where(coin > 0.5, 1 / factors, factors)


@implements(specs.Upsample)
class Upsample(LayerModule[specs.Upsample]):
    def forward(self, x: Tensor) -> Tensor:
        stride = self.spec.stride
        x = x if self.spec.scale == 1 else self.spec.scale * x
        if stride < 0:
            return F.avg_pool2d(x, -stride, divisor_override=1)
        return F.interpolate(x, (x.shape[2] * stride, x.shape[3] * stride), mode="nearest-exact")


@implements(specs.Reorg3d)
class Reorg3d(LayerModule[specs.Reorg3d]):
    def forward(self, x: Tensor) -> Tensor:
        step, (batch, channels, height, width) = self.spec.stride, x.shape
        blocks = x.reshape(batch, channels, height // step, step, width // step, step)
        return blocks.permute(0, 3, 5, 1, 2, 4).flatten(1, 3)


@implements(specs.Reorg)
class Reorg(LayerModule[specs.Reorg]):
    """Not pixel_unshuffle: Darknet indexes the input as if it already had the other shape."""

    def forward(self, x: Tensor) -> Tensor:
        spec, step = self.spec, self.spec.stride
        batch, channels, height, width = x.shape
        if spec.extra:
            return F.pad(x.flatten(1), (0, spec.extra))[:, :, None, None]
        if spec.reverse:
            shuffled = (
                x.reshape(batch, height * width, channels).mT
                if spec.flatten
                else x.reshape(batch, step, step, -1, height, width).permute(0, 3, 4, 1, 5, 2)
            )
            return shuffled.reshape(batch, -1, height * step, width * step)
        shuffled = (
            x.flatten(2).mT
            if spec.flatten
            else x.reshape(batch, -1, height, step, width, step).permute(0, 3, 5, 1, 2, 4)
        )
        return shuffled.reshape(batch, -1, height // step, width // step)
