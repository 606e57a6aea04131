"""Modules of the layers that have weights."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from ..cfg import weighted as specs
from .activations import IN_PLACE
from .module import LayerModule, implements

Spec = TypeVar("Spec", bound=specs.Weighted)
ROLLING_MOMENTUM = 0.01
TRAINING_EPSILON = 1e-5


class Weighted(LayerModule[Spec]):
    """A product with the weights, then batch norm or a bias, then the activation."""

    weight: Tensor
    bias: Tensor
    scale: Tensor
    rolling_mean: Tensor
    rolling_variance: Tensor
    # Training over several processes replaces this.
    batch_norm: Callable[..., Tensor] = staticmethod(
        partial(F.batch_norm, training=True, momentum=ROLLING_MOMENTUM, eps=TRAINING_EPSILON)
    )

    def product(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    @property
    def normalizes(self) -> bool:
        return hasattr(self, "scale")

    def batch_norm_as_affine(self) -> tuple[Tensor, Tensor]:
        """The factor and offset of each channel, from the rolling statistics."""
        inside, outside = self.spec.dialect.epsilons
        factor = self.scale / ((self.rolling_variance + inside).sqrt() + outside)
        return factor, self.bias - self.rolling_mean * factor

    def forward(self, x: Tensor) -> Tensor:
        y = self.product(x)
        if not self.normalizes:
            y = y + self.bias.view(len(self.bias), *self.bias.shape[1:] or (1, 1)).to(y.dtype)
        elif self.training:
            y = self.batch_norm(y, self.rolling_mean, self.rolling_variance, self.scale, self.bias)
        else:
            factor, offset = self.batch_norm_as_affine()
            y = torch.addcmul(offset[:, None, None], y, factor[:, None, None])
        return IN_PLACE[self.spec.activation](y)


@implements(specs.Convolutional)
class Convolutional(Weighted[specs.Convolutional]):
    def product(self, x: Tensor) -> Tensor:
        spec = self.spec
        return F.conv2d(x, self.weight, None, (spec.stride_y, spec.stride_x), spec.border, spec.spacing, spec.groups)


@implements(specs.Local)
class Local(Weighted[specs.Local]):
    def product(self, x: Tensor) -> Tensor:
        windows = F.unfold(x, self.spec.size, padding=self.spec.pad, stride=self.spec.stride)
        # With the weights on the right the library reads them once, in the order they are stored.
        by_position = windows.permute(2, 0, 1).contiguous() @ self.weight.mT
        return by_position.permute(1, 2, 0).reshape(-1, *self.spec.shape)


@implements(specs.Connected)
class Connected(Weighted[specs.Connected]):
    def product(self, x: Tensor) -> Tensor:
        return F.linear(x.flatten(1), self.weight)[:, :, None, None]
