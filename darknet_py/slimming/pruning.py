"""Removes channels in rounds, and times the net after each, until it is fast enough."""

import copy
from pathlib import Path

import torch
from torch.utils.data import DataLoader, RandomSampler

from ..cfg.graph import read_graph
from ..errors import DarknetError, notes, warn
from ..nn.network import Network
from ..templates.editing import edited
from ..training.dataset import TrainingSet
from ..utils.files import writing
from .choosing import Minibatch, choose_channels, measure_importance
from .coupling import Coupling
from .cutting import Kept, cut_weights, width_edits
from .refitting import refit_readers
from .stopwatch import Stopwatch

# What is left of the layers' time after one round. In small steps, importance is measured on the net as it is by then.
_LEAST_SHARE, _MOST_SHARE = 0.7, 0.95
_LEAST_SHARE_IN_ALL = 0.1
_LEAST_GAIN = 0.15  # of what a round aimed at. With less, the time goes elsewhere, as into launching a GPU's kernels
_MARGIN = 1.05  # for the noise in timing
_MINIBATCHES, _MINIBATCH = 32, 4  # many small ones, as slopes of opposite sign cancel within one


def prune(network: Network, training_set: TrainingSet, stopwatch: Stopwatch, speedup: float) -> Network:
    """The network's cfg file is rewritten in each round, so it must be a working copy."""
    original, present = stopwatch.compare(None)
    # Resizing and decoding cost the same for any net, so the layers must gain more than the whole does.
    share_in_all = 1 - original.frame * (1 - 1 / (speedup * _MARGIN)) / original.network
    is_reachable = share_in_all >= _LEAST_SHARE_IN_ALL
    if not is_reachable:
        warn(
            f"The layers take only {original.network / original.frame:.0%} of a frame's time, too little to make "
            f"frames {speedup:g} times as fast. The layers alone are made that much faster."
        )
    whole = network
    while True:
        before, now = (original.frame, present.frame) if is_reachable else (original.network, present.network)
        if (excess := now - before / (speedup * _MARGIN)) <= 0:
            return network
        share = min(max(1 - excess / present.network, _LEAST_SHARE), _MOST_SHARE)
        minibatches, coupling = _draw_minibatches(training_set, network), Coupling(network.graph)
        importance = measure_importance(network, coupling, minibatches)
        kept = choose_channels(network.graph, coupling, importance, present.layers, share)
        if all(channels.all() for channels in kept.values()):
            if network is whole:
                raise DarknetError("No layer of this net is both wide enough and safe to cut. Use it as it is.")
            return network
        slimmer, layers_share = copy.deepcopy(network), present.network / original.network
        refit_readers(slimmer, kept, (images for images, _ in minibatches))
        slimmer = remove_channels(slimmer, kept, Path(network.graph.path))
        original, present = stopwatch.compare(slimmer)
        if 1 - present.network / original.network / layers_share < _LEAST_GAIN * (1 - share):
            if network is whole:
                raise DarknetError("Fewer channels do not make this net faster on this device. Use it as it is.")
            notes.info("Fewer channels than that gain no more time on this device.")
            return network
        network = slimmer
        notes.info(f"{network.graph.parameters:,} parameters left: {original.frame / present.frame:.2f} times as fast")


def remove_channels(network: Network, kept: Kept, cfg: Path) -> Network:
    """The smaller network, whose cfg is written to `cfg`."""
    graph = network.graph
    text = edited(graph, width_edits(graph, {index: int(channels.sum()) for index, channels in kept.items()}))
    with writing(cfg) as file:
        file.write(text)
    slimmer = read_graph(cfg, dialect=graph.dialect.name)
    return Network(slimmer, cut_weights(graph, network.weights(), kept, slimmer)).to(_device_of(network))


def _draw_minibatches(training_set: TrainingSet, network: Network) -> list[Minibatch]:
    sampler = RandomSampler(training_set, num_samples=_MINIBATCHES * _MINIBATCH)
    device = _device_of(network)
    return [
        (images.to(device, memory_format=torch.channels_last), truths.to(device))
        for images, truths in DataLoader(training_set, _MINIBATCH, sampler=sampler)
    ]


def _device_of(network: Network) -> torch.device:
    return next(network.parameters()).device
