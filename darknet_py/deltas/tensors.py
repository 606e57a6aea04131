"""Small tensor operations that need no sync with the host."""

from functools import lru_cache

import torch
from torch import Tensor


def pick(table: Tensor, index: Tensor) -> Tensor:
    """For each image n, `table[n, index[n]]`: from (N, M, E) and (N, T) to (N, T, E)."""
    return table.gather(1, index[..., None].expand(-1, -1, table.shape[2]))


def mean_over(mask: Tensor, values: Tensor) -> Tensor:
    """`values[mask].mean()`, or 0 if the mask is empty."""
    return torch.where(mask, values, 0).sum() / mask.sum().clamp(min=1)


@lru_cache(maxsize=64)
def constant(values: tuple[float, ...], device: torch.device) -> Tensor:
    """A tensor that is uploaded only once, since each copy from the host is a sync."""
    return torch.tensor(values, dtype=torch.float32, device=device)
