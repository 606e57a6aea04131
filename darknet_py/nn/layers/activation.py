"""[activation] applies an activation alone (`forward_activation_layer`), and [empty] passes its input on."""

from torch import Tensor

from ...cfg.layers import activation as specs
from ..activations import ACTIVATIONS
from .base import LayerModule, implements


@implements(specs.Activation)
class Activation(LayerModule[specs.Activation]):
    def forward(self, x: Tensor) -> Tensor:
        return ACTIVATIONS[self.spec.activation](x)


@implements(specs.Empty)
class Empty(LayerModule[specs.Empty]):
    def forward(self, x: Tensor) -> Tensor:
        return x
