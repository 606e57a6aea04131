"""[connected]."""

import torch.nn.functional as F
from torch import Tensor

from ...cfg.layers import connected as specs
from .base import Weighted, implements


@implements(specs.Connected)
class Connected(Weighted[specs.Connected]):
    def product(self, x: Tensor) -> Tensor:
        return F.linear(x.flatten(1), self.weight)[:, :, None, None]
