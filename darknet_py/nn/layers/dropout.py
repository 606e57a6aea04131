"""[dropout] zeroes random values in training (Hinton et al. 2012, arXiv:1207.0580; `forward_dropout_layer`).

With dropblock=1 it zeroes whole squares (Ghiasi et al. 2018, "DropBlock", arXiv:1810.12890; `dropblock_fast_kernel`).
"""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor

from ...cfg.layers import dropout as specs
from .base import LayerModule, implements


@implements(specs.Dropout)
class Dropout(LayerModule[specs.Dropout]):
    def forward(self, x: Tensor, strength: float = 1) -> Tensor:
        """`strength` is how far training has ramped dropblock up."""
        probability = self.spec.probability
        if not self.training:
            return x
        if (options := cast(specs.DropoutTrainOptions, self.spec.train_options)).dropblock:
            side = options.dropblock_size_abs or options.dropblock_size_rel * min(x.shape[2:])
            return _without_blocks(x, probability * strength, max(1, int(min(side, *x.shape[2:]) * strength)))
        if x.is_cpu and x.dtype == torch.float32 and probability < 1:
            return x * torch.rand_like(x).ge_(probability).div_(1 - probability)  # a third of F.dropout's time
        return F.dropout(x, probability)


def _without_blocks(x: Tensor, probability: float, side: int) -> Tensor:
    """Every pixel may start a block, but a channel loses one at most. Each image is scaled up by what it lost."""
    height, width = x.shape[2:]
    chance = 1 - (1 - probability / side**2) ** (height * width)
    dropped = torch.rand(*x.shape[:2], 1, 1, device=x.device) < chance  # (N, C, 1, 1)
    for length, shape in ((height, (-1, 1)), (width, (-1,))):  # narrow it down to some rows, then to some columns
        last = length - side
        start = torch.randint(length, (*x.shape[:2], 1, 1), device=x.device)
        start = torch.where(start > last, start - last, start).clamp(max=last)
        offset = torch.arange(length, device=x.device).view(shape) - start  # (N, C, H, 1), then (N, C, 1, W)
        dropped = dropped & (offset >= 0) & (offset < side)
    kept = ~dropped
    return x * (kept / kept.float().mean((1, 2, 3), keepdim=True).clamp(min=1e-9)).to(x.dtype)
