"""Chooses the channels to remove: those that are worth least for the time they take.

A channel's importance is how much the loss would suffer without it. Imagine it multiplied by a gate that stands at 1.
The loss's slope along that gate is the sum of weight times gradient over all the weights that read the channel. Its
square, summed over many minibatches, estimates the harm of closing the gate (Molchanov et al., "Importance Estimation
for Neural Network Pruning", 2019).

A detector's loss is mostly its commonest class's, so by the loss alone a rare class would lose its channels. Half of
the importance therefore comes from the loss that each class's boxes add, in an equal share for every class.
"""

import copy
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..cfg.graph import Graph
from ..deltas.loss import DarknetLoss
from ..nn.network import Network
from ..utils.arrays import Doubles
from .coupling import FIXED, Coupling, Numbers, groups_of, mixes_channels
from .cutting import Kept, by_channel

# Vector units and tensor cores work on 8 or 16 channels at once, so widths in between are no faster.
_NARROW_STEP, _WIDE_STEP = 8, 16
_WIDEST_NARROW = 32

Minibatch = tuple[Tensor, Tensor]  # images and truths


def measure_importance(network: Network, coupling: Coupling, minibatches: Sequence[Minibatch]) -> Doubles:
    """For each of the coupling's numbers. A channel that is always zero, or that nothing reads, gets 0."""
    network = copy.deepcopy(network).train()  # a copy, as training passes move the rolling statistics
    loss = DarknetLoss(network)

    def loss_from_boxes_of(label: int, images: Tensor, truths: Tensor) -> Any:
        boxes = [rows[rows[:, 0] == label] for rows in truths]
        return loss(images, boxes) - loss(images, torch.zeros_like(truths))

    importance = _shares_of_harm(network, coupling, (loss(*each) for each in minibatches))
    by_class = _dealt_to_classes(minibatches) if network.graph.heads and network.graph.classes > 1 else {}
    for label, own in by_class.items():
        losses = (loss_from_boxes_of(label, *each) for each in own)
        importance += _shares_of_harm(network, coupling, losses) / len(by_class)
    return importance


def _dealt_to_classes(minibatches: Sequence[Minibatch]) -> dict[int, list[Minibatch]]:
    """Each goes to that one of its classes which has fewest so far. So the work does not grow with the classes."""
    dealt: dict[int, list[Minibatch]] = {}
    for images, truths in minibatches:
        counts = Counter(truths[truths[..., 3] > 0][:, 0].int().tolist())  # rows of zeros are padding
        if counts:
            label = min(counts, key=lambda each: (len(dealt.get(each, ())), counts[each]))
            dealt.setdefault(label, []).append((images, truths))
    return dealt


def _shares_of_harm(network: Network, coupling: Coupling, losses: Iterable[Tensor]) -> Doubles:
    """From the network's loss on each minibatch. The shares add up to 1."""
    harm = np.zeros(coupling.count)
    readers = [layer for layer in network.layers if mixes_channels(layer.spec) and layer.spec.arrays]
    for loss in losses:
        network.zero_grad()
        loss.backward()
        slopes = np.zeros(coupling.count)
        for layer in (each for each in readers if each.weight.grad is not None):
            spec = layer.spec
            products, output_axis, input_axis = by_channel(spec, layer.weight.detach() * layer.weight.grad)
            products = products.movedim((output_axis, input_axis), (0, 1)).flatten(2)  # (outputs, inputs, the rest)
            by_input = products.unflatten(0, (groups_of(spec), -1)).sum((1, 3))  # (groups, inputs of one group)
            np.add.at(slopes, coupling.numbers[spec.sources[0]], by_input.flatten().cpu().numpy())
        harm += slopes**2
    return harm / (harm.sum() or 1)


class _Family(NamedTuple):
    """Bundles that are alike: removing any of them narrows the same layers equally."""

    bundles: Numbers  # least important first
    channels: Numbers  # of one bundle, in each layer

    def next_cut(self, removed: int) -> Numbers:
        """The bundles to remove next, down to the next width that hardware likes. Empty if too few would be left."""
        left, each = len(self.bundles) - removed, int(self.channels[self.channels > 0].min())
        step = max(1, (_WIDE_STEP if left * each > _WIDEST_NARROW else _NARROW_STEP) // each)
        stay = (left - 1) // step * step
        return self.bundles[removed : removed + left - stay] if stay else self.bundles[:0]


def choose_channels(
    graph: Graph, coupling: Coupling, importance: np.ndarray, layer_times: Mapping[int, float], share: float
) -> Kept:
    """Remove channels until the layers should take `share` of their present time, or until no more can go."""
    bundles = coupling.bundles(importance)
    worth = np.bincount(bundles, importance, coupling.count)
    families = _families(graph, coupling, bundles, worth)
    model = _TimeModel(graph, layer_times)
    widths, is_kept = model.widths.copy(), np.ones(coupling.count, bool)
    cuts = {index: family.next_cut(0) for index, family in enumerate(families)}
    goal = share * model.time(widths)
    while (now := model.time(widths)) > goal and (possible := [index for index, cut in cuts.items() if len(cut)]):
        narrowed = widths - np.array([len(cuts[index]) * families[index].channels for index in possible])
        losses = np.array([worth[cuts[index]].sum() for index in possible])
        best = int(np.argmin(losses / np.maximum(now - model.time(narrowed), 1e-12)))
        chosen, family, widths = possible[best], families[possible[best]], narrowed[best]
        is_kept[cuts[chosen]] = False
        cuts[chosen] = family.next_cut(int((~is_kept[family.bundles]).sum()))
    return {index: is_kept[bundles[numbers]] for index, numbers in coupling.numbers.items()}


class _TimeModel:
    """Each layer's measured time, scaled by its widths: with half the inputs and outputs, a quarter of it."""

    def __init__(self, graph: Graph, layer_times: Mapping[int, float]) -> None:
        self.widths = np.array([layer.shape.channels for layer in graph.layers])
        self._times = np.array([layer_times.get(layer.index, 0.0) for layer in graph.layers])
        self._sources = np.array([layer.sources[0] for layer in graph.layers])
        self._mixes = np.array([mixes_channels(layer) for layer in graph.layers]) & (self._sources >= 0)

    def time(self, widths: Numbers) -> Any:
        """For widths of shape (layers,), or for each row of (choices, layers)."""
        shares = widths / self.widths
        return (shares * np.where(self._mixes, shares[..., self._sources], 1)) @ self._times


def _families(graph: Graph, coupling: Coupling, bundles: Numbers, worth: np.ndarray) -> list[_Family]:
    removable = np.setdiff1d(bundles[np.concatenate(list(coupling.numbers.values()))], [FIXED])
    removable = removable[worth[removable].argsort(kind="stable")]
    by_layer = [np.bincount(bundles[coupling.numbers[layer.index]], minlength=coupling.count) for layer in graph.layers]
    members: dict[bytes, list[int]] = {}
    for bundle, channels in zip(removable, np.stack([each[removable] for each in by_layer], 1), strict=True):
        members.setdefault(channels.tobytes(), []).append(bundle)
    return [_Family(np.array(alike), np.frombuffer(channels, np.int64)) for channels, alike in members.items()]
