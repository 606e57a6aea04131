"""Modules of the layers that pool, crop and rearrange."""

import math
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor

from ..cfg import shaping as specs
from ..cfg.learning import CropLearning
from ..cfg.strides import Strides
from .module import LayerModule, implements


def antialiased(x: Tensor, strides: Strides) -> Tensor:
    if not strides.antialiasing:
        return x
    taps, channels = strides.blur_taps, x.shape[1]
    line = torch.cat([x.new_full((1,), tap) for tap in taps])  # made on the device, as a CUDA graph needs
    kernel = (line[:, None] * line).repeat(channels, 1, 1, 1)
    return F.conv2d(x, kernel, None, (strides.y, strides.x), len(taps) % 2, groups=channels)


def _padding(spec: specs.Pool) -> tuple[int, int]:
    """Before and after."""
    return spec.padding // 2, spec.padding - spec.padding // 2


@implements(specs.Maxpool)
class Maxpool(LayerModule[specs.Maxpool]):
    def forward(self, x: Tensor) -> Tensor:
        return self._over_channels(x) if self.spec.maxpool_depth else antialiased(self._pool(x), self.spec.strides)

    def _pool(self, x: Tensor) -> Tensor:
        size, strides = self.spec.size, self.spec.strides.of_window
        before, after = _padding(self.spec)
        # An odd pixel of padding needs a copy only if some window reaches it.
        reached = any((x.shape[2 + axis] + before + after - size) % strides[axis] == 0 for axis in (0, 1))
        if before <= size // 2 and (before == after or not reached):
            return F.max_pool2d(x, size, strides, before)
        return F.max_pool2d(F.pad(x, (before, after, before, after), value=torch.finfo(x.dtype).min), size, strides)

    def _over_channels(self, x: Tensor) -> Tensor:
        count = self.spec.out_channels
        x = F.pad(x, (0, 0, 0, 0, 0, -self.spec.input.channels % count), value=torch.finfo(x.dtype).min)
        return x.reshape(x.shape[0], -1, count, *x.shape[2:]).amax(1)


@implements(specs.LocalAvgpool)
class LocalAvgpool(LayerModule[specs.LocalAvgpool]):
    def with_padding(self, x: Tensor) -> Tensor:
        """The mean if the padding counted, as zeros."""
        return F.avg_pool2d(F.pad(x, _padding(self.spec) * 2), self.spec.size, self.spec.strides.of_window)

    def forward(self, x: Tensor) -> Tensor:
        return self.with_padding(x) / self.with_padding(torch.ones_like(x[:1, :1]))


@implements(specs.Avgpool)
class Avgpool(LayerModule[specs.Avgpool]):
    def forward(self, x: Tensor) -> Tensor:
        return x.mean((2, 3), keepdim=True)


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
        options, (count, channels, full_height, full_width) = cast(CropLearning, self.spec.learning), x.shape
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
