"""Arithmetic on a class tree. Classes are on the last axis."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..cfg.tree import ROOT, Tree
from .layers.base import HoldingModule


class ClassTree(HoldingModule):
    groups: Tensor
    lineages: Tensor  # (classes, depth): each class and its ancestors, padded with the number of classes
    jumps: Tensor  # each class's ancestor 1, 2, 4, ... levels up, padded likewise
    is_top: Tensor
    is_reachable: Tensor

    def __init__(self, tree: Tree) -> None:
        super().__init__()
        count, self.group_count = len(tree), tree.groups[-1] + 1
        parents = torch.tensor([*tree.parents, ROOT]) % (count + 1)
        levels = [torch.arange(count + 1)]
        while (levels[-1] < count).any():
            levels.append(parents[levels[-1]])
        # Where a parent's children stand in several runs, Darknet descends into the last; at the top, the first.
        entered = dict(zip(tree.parents, tree.groups, strict=True)) | {ROOT: 0}
        self.hold(
            groups=torch.tensor(tree.groups),
            lineages=torch.stack(levels[:-1], 1)[:count],
            jumps=torch.stack([levels[1 << power] for power in range((len(levels) - 2).bit_length() or 1)]),
            is_top=torch.tensor(tree.groups) == 0,
            is_reachable=torch.tensor([entered[p] == g for p, g in zip(tree.parents, tree.groups, strict=True)]),
        )

    def softmax(self, logits: Tensor) -> Tensor:
        """Each class's probability, given its parent."""
        grown = (logits - self.over_siblings(logits.detach(), "amax")).exp()
        return grown / self.over_siblings(grown, "sum")

    def absolute(self, conditional: Tensor) -> Tensor:
        """The product over each class and its ancestors."""
        products = F.pad(conditional, (0, 1), value=1)
        for jump in self.jumps:
            products = products * products.index_select(-1, jump)
        return products[..., :-1]

    def descend(self, absolute: Tensor, threshold: float) -> Tensor:
        """Flags the class where pjreddie's walk stops: to the best child, while the product passed is high enough."""
        order = torch.arange(absolute.shape[-1], device=absolute.device)
        rank = torch.where(absolute == self.over_siblings(absolute, "amax"), -order, -len(order))
        is_best = (rank == self.over_siblings(rank, "amax")) & self.is_reachable
        return last_flag((self.absolute(absolute * is_best) > threshold) | (is_best & self.is_top))

    def on_path(self, classes: Tensor) -> Tensor:
        """For class numbers, flags on each class and its ancestors."""
        flags = classes.new_zeros(*classes.shape, len(self.groups) + 1)
        return flags.scatter_(-1, self.lineages[classes], 1)[..., :-1]

    def over_siblings(self, values: Tensor, reduction: str) -> Tensor:
        """For each class, the "sum" or "amax" of its group."""
        start = values.new_full((*values.shape[:-1], self.group_count), 0 if reduction == "sum" else _lowest(values))
        return start.scatter_reduce(-1, self.groups.expand_as(values), values, reduction).index_select(-1, self.groups)


def last_flag(flags: Tensor) -> Tensor:
    order = torch.arange(flags.shape[-1], device=flags.device)
    return order == torch.where(flags, order, -1).amax(-1, keepdim=True)


def _lowest(values: Tensor) -> float:
    return torch.finfo(values.dtype).min if values.is_floating_point() else torch.iinfo(torch.int32).min
