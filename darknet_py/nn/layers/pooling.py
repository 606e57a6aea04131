"""[maxpool], [local_avgpool] and [avgpool]."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...cfg.layers import pooling as specs
from ...cfg.layers.strides import Strides
from .base import LayerModule, implements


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
