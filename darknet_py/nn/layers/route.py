"""[route]."""

import torch
from torch import Tensor

from ...cfg.layers import route as specs
from .base import LayerModule, implements


@implements(specs.Route)
class Route(LayerModule[specs.Route]):
    def forward(self, *inputs: Tensor) -> Tensor:
        if self.spec.groups > 1:
            inputs = tuple(x.chunk(self.spec.groups, 1)[self.spec.group_id] for x in inputs)
        return torch.cat(inputs, 1) if len(inputs) > 1 else inputs[0]
