"""Modules of the layers that keep their input's shape."""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor

from ..cfg import pointwise as specs
from ..cfg.learning import DropoutLearning
from ..weights import LayerArrays
from .activations import ACTIVATIONS
from .module import LayerModule, implements
from .weighted import Normalizing


@implements(specs.Activation)
class Activation(LayerModule[specs.Activation]):
    def forward(self, x: Tensor) -> Tensor:
        return ACTIVATIONS[self.spec.activation](x)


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


@implements(specs.Empty)
class Empty(LayerModule[specs.Empty]):
    def forward(self, x: Tensor) -> Tensor:
        return x


@implements(specs.Dropout)
class Dropout(LayerModule[specs.Dropout]):
    def forward(self, x: Tensor, strength: float = 1) -> Tensor:
        """`strength` is how far training has ramped dropblock up."""
        probability = self.spec.probability
        if not self.training:
            return x
        if (options := cast(DropoutLearning, self.spec.learning)).dropblock:
            side = options.dropblock_size_abs or options.dropblock_size_rel * min(x.shape[2:])
            return _without_blocks(x, probability * strength, max(1, int(min(side, *x.shape[2:]) * strength)))
        if x.is_cpu and x.dtype == torch.float32 and probability < 1:
            return x * torch.rand_like(x).ge_(probability).div_(1 - probability)  # a third of F.dropout's time
        return F.dropout(x, probability)


def _without_blocks(x: Tensor, probability: float, side: int) -> Tensor:
    """Every pixel may start a block, but a channel loses one at most. Each image is scaled up by what it lost."""
    height, width = x.shape[2:]
    chance = 1 - (1 - probability / side**2) ** (height * width)
    dropped = torch.rand(*x.shape[:2], 1, 1, device=x.device) < chance
    for length, shape in ((height, (-1, 1)), (width, (-1,))):
        last = length - side
        start = torch.randint(length, (*x.shape[:2], 1, 1), device=x.device)
        start = torch.where(start > last, start - last, start).clamp(max=last)
        offset = torch.arange(length, device=x.device).view(shape) - start
        dropped = dropped & (offset >= 0) & (offset < side)
    kept = ~dropped
    return x * (kept / kept.float().mean((1, 2, 3), keepdim=True).clamp(min=1e-9)).to(x.dtype)
