"""Hands a removed channel's work to the channels that stay.

Channels are much alike, so least squares can estimate a removed one from the others. The layers that read it then read
that estimate instead, which is only a change to their weights. This keeps far more of the net than dropping the
channel does (He et al., "Channel Pruning for Accelerating Very Deep Neural Networks", 2017).
"""

from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..cfg.layers.connected import Connected
from ..cfg.layers.convolution import Convolutional
from ..nn.layers.base import Weighted
from ..nn.network import Network
from .coupling import groups_of, mixes_channels
from .cutting import Kept, by_channel

_PIXELS_PER_MINIBATCH = 2048
_MOST_CHANNELS = 8192  # the work grows with their cube
_LEAST_RIDGE = 1e-3


@torch.no_grad()
def refit_readers(network: Network, kept: Kept, minibatches: Iterable[Tensor]) -> None:
    """Change, in place, the weights of each layer that is about to lose some of its inputs."""
    shared = {spec.owner.index for spec in network.graph.layers if spec.owner is not spec}
    readers = [
        network.layers[spec.index]
        for spec in network.graph.layers
        if isinstance(spec, Convolutional | Connected)
        and mixes_channels(spec)
        and spec.owner.index not in shared  # one set of weights cannot fit two inputs
        and spec.input.channels <= _MOST_CHANNELS
        and not kept[spec.sources[0]].all()
    ]
    products: dict[int, Any] = dict.fromkeys((layer.spec.sources[0] for layer in readers), 0)
    for images in minibatches:
        outputs = network.layer_outputs(images)
        for source in products:
            products[source] += _sums_of_products(outputs[source])
    for layer in readers:
        source = layer.spec.sources[0]
        _refit(layer, products[source], torch.from_numpy(kept[source]))


def _sums_of_products(x: Tensor) -> Tensor:
    """Of each pair of channels, over a sample of the pixels. A last channel of ones stands for the bias."""
    pixels = x.movedim(1, -1).flatten(0, 2)  # (N × H × W, C)
    count = min(len(pixels), _PIXELS_PER_MINIBATCH)
    sample = pixels[torch.randperm(len(pixels), generator=torch.Generator().manual_seed(0))[:count]]
    sample = F.pad(sample, (0, 1), value=1)
    return (sample.T @ sample).cpu().double()  # (C + 1, C + 1)


def _refit(layer: Weighted[Any], products: Tensor, kept: Tensor) -> None:
    groups, device = groups_of(layer.spec), layer.weight.device
    weight = by_channel(layer.spec, layer.weight)[0].cpu().clone()  # (outputs, inputs of one group, window)
    offsets = []
    for part, channels in zip(weight.chunk(groups), torch.arange(len(kept)).chunk(groups), strict=True):
        stays = kept[channels]
        known = F.pad(channels[stays], (0, 1), value=len(kept))  # with the channel of ones
        estimate = _least_squares(products, known, channels[~stays])  # (known, removed)
        change = torch.einsum("orw,kr->okw", part[:, ~stays], estimate)  # (outputs, known, window)
        part[:, stays] += change[:, :-1]
        offsets.append(change[:, -1].sum(1))
    layer.weight.copy_(weight.view(layer.weight.shape))
    if layer.normalizes:
        layer.rolling_mean -= torch.cat(offsets).to(device)
    else:
        layer.bias += torch.cat(offsets).to(device)


def _least_squares(products: Tensor, known: Tensor, wanted: Tensor) -> Tensor:
    """Ridge regression. The fewer pixels there are for each unknown, the more it holds the factors back."""
    among_known, pixels = products[known][:, known], products[-1, -1]
    ridge = (len(known) / pixels).clamp(min=_LEAST_RIDGE) * among_known.diagonal() + 1e-9
    factors: Tensor = torch.linalg.solve(among_known + ridge.diag(), products[known][:, wanted])
    return factors.float()
