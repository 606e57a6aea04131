"""How much the loss would suffer without each channel.

Imagine a channel multiplied by a gate that stands at 1. The loss's slope along that gate is the sum of weight times
gradient over all the weights that read the channel. Its square, summed over many minibatches, estimates the harm of
closing the gate (Molchanov et al., "Importance Estimation for Neural Network Pruning", 2019).
"""

import copy
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ..deltas.loss import DarknetLoss
from ..nn.network import Network
from .coupling import Coupling, groups_of, mixes_channels
from .cutting import by_channel


def measure_importance(
    network: Network, coupling: Coupling, minibatches: Iterable[tuple[Tensor, Tensor]]
) -> NDArray[np.float64]:
    """For each of the coupling's numbers. A channel that is always zero, or that nothing reads, gets 0."""
    network = copy.deepcopy(network).train()  # a copy, as training passes move the rolling statistics
    loss, importance = DarknetLoss(network), np.zeros(coupling.count)
    readers = [layer for layer in network.layers if mixes_channels(layer.spec) and layer.spec.arrays]
    for images, truths in minibatches:
        network.zero_grad()
        loss(images, truths).backward()
        slopes = np.zeros(coupling.count)
        for layer in (each for each in readers if each.weight.grad is not None):
            spec = layer.spec
            products, output_axis, input_axis = by_channel(spec, layer.weight.detach() * layer.weight.grad)
            products = products.movedim((output_axis, input_axis), (0, 1)).flatten(2)  # (outputs, inputs, the rest)
            by_input = products.unflatten(0, (groups_of(spec), -1)).sum((1, 3))  # (groups, inputs of one group)
            np.add.at(slopes, coupling.numbers[spec.sources[0]], by_input.flatten().cpu().numpy())
        importance += slopes**2
    return importance
