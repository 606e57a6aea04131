"""Modules of the layers that have weights."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from ..cfg import weighted as specs
from ..cfg.layer import Layer
from .activations import IN_PLACE
from .module import LayerModule, implements, with_gradient_of
from .shaping import antialiased

Spec = TypeVar("Spec", bound=Layer)
WeightedSpec = TypeVar("WeightedSpec", bound=specs.Weighted)
ROLLING_MOMENTUM = 0.01
TRAINING_EPSILON = 1e-5


class Normalizing(LayerModule[Spec]):
    """A layer that may have batch norm."""

    bias: Tensor
    scale: Tensor
    rolling_mean: Tensor
    rolling_variance: Tensor
    # Training over several processes replaces this.
    batch_norm: Callable[..., Tensor] = staticmethod(
        partial(F.batch_norm, training=True, momentum=ROLLING_MOMENTUM, eps=TRAINING_EPSILON)
    )

    @property
    def normalizes(self) -> bool:
        return hasattr(self, "scale")

    def batch_norm_as_affine(self) -> tuple[Tensor, Tensor]:
        """The factor and offset of each channel, from the rolling statistics."""
        inside, outside = self.spec.dialect.epsilons
        factor = self.scale / ((self.rolling_variance + inside).sqrt() + outside)
        return factor, self.bias - self.rolling_mean * factor

    def normalize(self, x: Tensor) -> Tensor:
        if self.training:
            return self.batch_norm(x, self.rolling_mean, self.rolling_variance, self.scale, self.bias)
        factor, offset = (values[:, None, None].to(x.dtype) for values in self.batch_norm_as_affine())
        return torch.addcmul(offset, x, factor)


class Weighted(Normalizing[WeightedSpec]):
    """A product with the weights, then batch norm or a bias, then the activation."""

    weight: Tensor
    after_product: Callable[[Tensor], Tensor] | None = None  # a trainer's kernel for all the rest

    def product(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def before_activation(self, x: Tensor) -> Tensor:
        y = self.product(x)
        if self.normalizes:
            return self.normalize(y)
        return y + self.bias.view(len(self.bias), *self.bias.shape[1:] or (1, 1)).to(y.dtype)

    def forward(self, x: Tensor) -> Tensor:
        if self.after_product and self.training:
            return self.after_product(self.product(x))
        return IN_PLACE[self.spec.activation](self.before_activation(x))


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


@implements(specs.Connected)
class Connected(Weighted[specs.Connected]):
    def product(self, x: Tensor) -> Tensor:
        return F.linear(x.flatten(1), self.weight)[:, :, None, None]
