"""[batchnorm], [normalization] and [l2norm]."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...cfg.layers import normalization as specs
from ...weights import LayerArrays
from .base import LayerModule, Normalizing, implements


@implements(specs.Batchnorm)
class Batchnorm(Normalizing[specs.Batchnorm]):
    def __init__(self, spec: specs.Batchnorm, arrays: LayerArrays) -> None:
        super().__init__(spec, arrays)
        if "bias" not in arrays:
            self.hold(bias=torch.zeros_like(self.scale))

    def forward(self, x: Tensor) -> Tensor:
        return self.normalize(x)


@implements(specs.Normalization)
class Normalization(LayerModule[specs.Normalization]):
    def factors(self, x: Tensor) -> Tensor:
        """Darknet's sliding sum never takes in channel size/2, and still takes it out again."""
        size, channels = self.spec.size, x.shape[1]
        squares = x.float().square()
        padded = F.pad(squares, (0, 0, 0, 0, (size - 1) // 2, size // 2))
        sums = torch.stack([padded[:, start : start + channels] for start in range(size)]).sum(0)
        if size // 2 < channels:
            sums = sums - squares[:, size // 2, None]
        return ((self.spec.kappa + self.spec.alpha * sums) ** -self.spec.beta).to(x.dtype)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.factors(x)


@implements(specs.L2Norm)
class L2Norm(LayerModule[specs.L2Norm]):
    def forward(self, x: Tensor) -> Tensor:
        return F.normalize(x.float(), dim=1, eps=1e-30).to(x.dtype)
