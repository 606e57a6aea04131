"""[dropout]."""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor

from ...cfg.layers import dropout as specs
from ...cfg.layers.dropout import DropoutTrainOptions
from .base import LayerModule, implements


@implements(specs.Dropout)
class Dropout(LayerModule[specs.Dropout]):
    def forward(self, x: Tensor, strength: float = 1) -> Tensor:
        """`strength` is how far training has ramped dropblock up."""
        probability = self.spec.probability
        if not self.training:
            return x
        if (options := cast(DropoutTrainOptions, self.spec.train_options)).dropblock:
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
