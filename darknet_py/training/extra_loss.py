"""A caller's own loss term beside Darknet's, such as the distance to a teacher network."""

from torch import Tensor

from ..nn.network import Network
from .config import ExtraLoss


class ExtraLossTerm:
    """Catches what the heads read during the forward pass. For a classifier, that is the input of its [softmax]."""

    def __init__(self, network: Network, function: ExtraLoss) -> None:
        graph = network.graph
        self._function = function
        self._sources = [layer.sources[0] for layer in graph.heads or graph.loss_layers[:1]]
        self._outputs: dict[int, Tensor] = {}
        for index in self._sources:
            network.layers[index].register_forward_hook(
                lambda layer, _, output: self._outputs.update({layer.spec.index: output})
            )

    def __call__(self, images: Tensor) -> Tensor:
        """For the forward pass that has just run on these images."""
        head_inputs = [self._outputs[index] for index in self._sources]
        self._outputs.clear()
        return self._function(images, head_inputs)
