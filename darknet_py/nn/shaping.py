"""Modules of the layers that pool, join and rearrange."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..cfg import shaping as specs
from .activations import ACTIVATIONS
from .module import LayerModule, implements


@implements(specs.Maxpool)
class Maxpool(LayerModule[specs.Maxpool]):
    def forward(self, x: Tensor) -> Tensor:
        size, strides = self.spec.size, (self.spec.stride_y, self.spec.stride_x)
        before = self.spec.padding // 2
        after = self.spec.padding - before
        # An odd pixel of padding needs a copy only if some window reaches it.
        reached = any((x.shape[2 + axis] + before + after - size) % strides[axis] == 0 for axis in (0, 1))
        if before <= size // 2 and (before == after or not reached):
            return F.max_pool2d(x, size, strides, before)
        return F.max_pool2d(F.pad(x, (before, after, before, after), value=torch.finfo(x.dtype).min), size, strides)


@implements(specs.Avgpool)
class Avgpool(LayerModule[specs.Avgpool]):
    def forward(self, x: Tensor) -> Tensor:
        return x.mean((2, 3), keepdim=True)


@implements(specs.Dropout)
class Dropout(LayerModule[specs.Dropout]):
    def forward(self, x: Tensor) -> Tensor:
        probability = self.spec.probability
        if self.training and x.is_cpu and x.dtype == torch.float32 and probability < 1:
            return x * torch.rand_like(x).ge_(probability).div_(1 - probability)  # a third of F.dropout's time
        return F.dropout(x, probability, self.training)


@implements(specs.Route)
class Route(LayerModule[specs.Route]):
    def forward(self, *inputs: Tensor) -> Tensor:
        if self.spec.groups > 1:
            inputs = tuple(x.chunk(self.spec.groups, 1)[self.spec.group_id] for x in inputs)
        return torch.cat(inputs, 1) if len(inputs) > 1 else inputs[0]


@implements(specs.Shortcut)
class Shortcut(LayerModule[specs.Shortcut]):
    def forward(self, x: Tensor, *addends: Tensor) -> Tensor:
        for addend in addends:
            if addend.shape == x.shape:
                x = self._blend(x, addend)
            else:
                x = x.clone()
                overlap = _overlap(x, addend)
                overlap.copy_(self._blend(overlap, _overlap(addend, x)))
        return ACTIVATIONS[self.spec.activation](x)

    def _blend(self, x: Tensor, addend: Tensor) -> Tensor:
        return torch.add(x if self.spec.alpha == 1 else self.spec.alpha * x, addend, alpha=self.spec.beta)


def _overlap(x: Tensor, other: Tensor) -> Tensor:
    """The part of `x` that meets `other`: the common channels, and every n-th pixel if `x` is n times larger."""
    _, channels, height, width = other.shape
    step = max(1, x.shape[3] // width)
    return x[:, :channels, : height * step : step, : width * step : step]


@implements(specs.Upsample)
class Upsample(LayerModule[specs.Upsample]):
    def forward(self, x: Tensor) -> Tensor:
        stride = self.spec.stride
        x = x if self.spec.scale == 1 else self.spec.scale * x
        if stride < 0:
            return F.avg_pool2d(x, -stride, divisor_override=1)
        return F.interpolate(x, (x.shape[2] * stride, x.shape[3] * stride), mode="nearest-exact")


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
