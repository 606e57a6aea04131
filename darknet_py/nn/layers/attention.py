"""[sam] and [scale_channels]."""

from torch import Tensor

from ...cfg.layers import attention as specs
from ..activations import ACTIVATIONS
from .base import LayerModule, implements


@implements(specs.Sam)
@implements(specs.ScaleChannels)
class Gate(LayerModule[specs.Gate]):
    def forward(self, gate: Tensor, x: Tensor) -> Tensor:
        return ACTIVATIONS[self.spec.activation](x * gate)
