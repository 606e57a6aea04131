"""Modules of the layers that end a classifier."""

from torch import Tensor

from ...cfg.layers import softmax as specs
from ...weights import LayerArrays
from ..tree import ClassTree
from .base import LayerModule, implements


@implements(specs.Softmax)
class Softmax(LayerModule[specs.Softmax]):
    def __init__(self, spec: specs.Softmax, arrays: LayerArrays) -> None:
        super().__init__(spec, arrays)
        self.tree = ClassTree(spec.tree) if spec.tree else None

    def forward(self, x: Tensor) -> Tensor:
        logits = x.flatten(1) / self.spec.temperature
        if self.tree:
            return self.tree.softmax(logits).reshape(x.shape)
        return logits.reshape(x.shape[0], self.spec.groups, -1).softmax(2).reshape(x.shape)


@implements(specs.Logistic)
class Logistic(LayerModule[specs.Logistic]):
    def forward(self, x: Tensor) -> Tensor:
        return x.sigmoid()


@implements(specs.Cost)
class Cost(LayerModule[specs.Cost]):
    def forward(self, x: Tensor) -> Tensor:
        return x
