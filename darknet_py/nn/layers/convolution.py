"""[convolutional], [deconvolutional] and [local]."""

import torch.nn.functional as F
from torch import Tensor

from ...cfg.layers import convolution as specs
from .base import Weighted, implements, with_gradient_of
from .pooling import antialiased


@implements(specs.Convolutional)
class Convolutional(Weighted[specs.Convolutional]):
    @property
    def _is_packed(self) -> bool:
        return self.spec.xnor and self.spec.dialect.packs_xnor and not self.training

    def product(self, x: Tensor) -> Tensor:
        spec, weight, border = self.spec, self.weight, self.spec.border
        if spec.binary or spec.xnor:
            weight = with_gradient_of(_signs(weight) * weight.abs().mean((1, 2, 3), keepdim=True), weight)
        if spec.xnor:
            x = with_gradient_of(_signs(x), F.hardtanh(x))
        if self._is_packed:
            x, border = F.pad(x, (border,) * 4, value=-1), 0
        return F.conv2d(x, weight, None, spec.strides.of_window, border, spec.spacing, spec.groups)

    def forward(self, x: Tensor) -> Tensor:
        y = self.before_activation(x) if self._is_packed and self.spec.bin_output else super().forward(x)
        return antialiased(y, self.spec.strides)


def _signs(x: Tensor) -> Tensor:
    return 2 * (x > 0).to(x.dtype) - 1


@implements(specs.Deconvolutional)
class Deconvolutional(Weighted[specs.Deconvolutional]):
    def product(self, x: Tensor) -> Tensor:
        return F.conv_transpose2d(x, self.weight, None, self.spec.stride, self.spec.border)


@implements(specs.Local)
class Local(Weighted[specs.Local]):
    def product(self, x: Tensor) -> Tensor:
        windows = F.unfold(x, self.spec.size, padding=self.spec.pad, stride=self.spec.stride)
        # With the weights on the right the library reads them once, in the order they are stored.
        by_position = windows.permute(2, 0, 1).contiguous() @ self.weight.mT
        return by_position.permute(1, 2, 0).reshape(-1, *self.spec.shape)
