"""[softmax], [logistic] and [cost], which end a classifier. `deltas/classifier.py` says how they train."""

from torch import Tensor

from ...cfg.layers import softmax as specs
from ...weights import LayerArrays
from ..tree import ClassTree
from .base import LayerModule, implements


@implements(specs.Softmax)
class Softmax(LayerModule[specs.Softmax]):
    """`forward_softmax_layer` in softmax_layer.c."""

    def __init__(self, spec: specs.Softmax, arrays: LayerArrays) -> None:
        super().__init__(spec, arrays)
        self.tree = ClassTree(spec.tree) if spec.tree else None

    def forward(self, x: Tensor) -> Tensor:
        logits = x.flatten(1) / self.spec.temperature  # (N, classes)
        if self.tree:
            return self.tree.softmax(logits).reshape(x.shape)
        groups = logits.reshape(x.shape[0], self.spec.groups, -1)  # (N, groups, classes / groups)
        return groups.softmax(2).reshape(x.shape)


@implements(specs.Logistic)
class Logistic(LayerModule[specs.Logistic]):
    """`forward_logistic_layer` in pjreddie's logistic_layer.c."""

    def forward(self, x: Tensor) -> Tensor:
        return x.sigmoid()


@implements(specs.Cost)
class Cost(LayerModule[specs.Cost]):
    """`forward_cost_layer` in cost_layer.c. It only matters in training."""

    def forward(self, x: Tensor) -> Tensor:
        return x
