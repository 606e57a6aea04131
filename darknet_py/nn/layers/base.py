"""What the layer modules share. Tensors are (N, C, H, W): images, channels, height and width."""

from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...cfg.layers import base as specs
from ...cfg.layers.base import Layer
from ...weights import LayerArrays
from ..activations import IN_PLACE

Spec = TypeVar("Spec", bound=Layer)
WeightedSpec = TypeVar("WeightedSpec", bound=specs.Weighted)
ROLLING_MOMENTUM = 0.01  # the share of each minibatch in batch norm's rolling statistics
TRAINING_EPSILON = 1e-5


class HoldingModule(nn.Module):
    def hold(self, **constants: Tensor) -> None:
        """Tensors that move with the module, and are not saved."""
        for name, tensor in constants.items():
            self.register_buffer(name, tensor, persistent=False)


class LayerModule(HoldingModule, Generic[Spec]):
    """The module of one layer. Its parameters and buffers are the arrays of the .weights file, not copies of them."""

    def __init__(self, spec: Spec, arrays: LayerArrays) -> None:
        super().__init__()
        self.spec = spec
        for array in spec.owner.arrays:
            tensor = torch.from_numpy(arrays[array.name]).contiguous()
            if array.learned:
                self.register_parameter(array.name, nn.Parameter(tensor))
            else:
                self.register_buffer(array.name, tensor)

    def arrays(self) -> LayerArrays:
        return {array.name: getattr(self, array.name).detach().float().cpu().numpy() for array in self.spec.arrays}

    def extra_repr(self) -> str:
        return f"{self.spec.summary} -> {self.spec.shape}".lstrip()


class Normalizing(LayerModule[Spec]):
    """A layer that may have batch norm (Ioffe and Szegedy 2015, arXiv:1502.03167; `forward_batchnorm_layer_gpu`)."""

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
        factor, offset = (values[:, None, None].to(x.dtype) for values in self.batch_norm_as_affine())  # (C, 1, 1)
        return torch.addcmul(offset, x, factor)


class Weighted(Normalizing[WeightedSpec]):
    """A product with the weights, then batch norm or a bias, then the activation."""

    weight: Tensor
    # The trainer may set faster ways: a GPU's kernel for the last two steps, or a CPU's function for all three.
    after_product: Callable[[Tensor], Tensor] | None = None
    faster_training: Callable[[Any, Tensor], Tensor] | None = None

    def product(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def before_activation(self, x: Tensor) -> Tensor:
        y = self.product(x)
        if self.normalizes:
            return self.normalize(y)
        bias = self.bias[:, None, None] if self.bias.ndim == 1 else self.bias  # (C, 1, 1), or (C, H, W) in [local]
        return y + bias.to(y.dtype)

    def forward(self, x: Tensor) -> Tensor:
        if self.after_product and self.training:
            return self.after_product(self.product(x))
        if self.faster_training and self.training:
            return self.faster_training(self, x)
        return IN_PLACE[self.spec.activation](self.before_activation(x))


ModuleType = TypeVar("ModuleType", bound=type[LayerModule[Any]])
MODULES: dict[type[Layer], type[LayerModule[Any]]] = {}  # the module for each kind of spec


def implements(spec: type[Layer]) -> Callable[[ModuleType], ModuleType]:
    """A class decorator that enters the module in MODULES."""

    def register(module: ModuleType) -> ModuleType:
        MODULES[spec] = module
        return module

    return register


def with_gradient_of(value: Tensor, stand_in: Tensor) -> Tensor:
    """Equal to `value`, but the gradient flows back as if it were `stand_in`. What is added to the value is 0."""
    return value.detach() + (stand_in - stand_in.detach()) if stand_in.requires_grad else value
