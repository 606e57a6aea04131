"""Chooses the channels to remove: those that are worth least for the time they take. No torch."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..cfg.graph import Graph
from .coupling import FIXED, Coupling, Numbers, mixes_channels
from .cutting import Kept

# Vector units and tensor cores work on 8 or 16 channels at once, so widths in between are no faster.
_NARROW_STEP, _WIDE_STEP = 8, 16
_WIDEST_NARROW = 32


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
    graph: Graph, coupling: Coupling, importance: NDArray[Any], layer_times: Mapping[int, float], share: float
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


def _families(graph: Graph, coupling: Coupling, bundles: Numbers, worth: NDArray[Any]) -> list[_Family]:
    removable = np.setdiff1d(bundles[np.concatenate(list(coupling.numbers.values()))], [FIXED])
    removable = removable[worth[removable].argsort(kind="stable")]
    by_layer = [np.bincount(bundles[coupling.numbers[layer.index]], minlength=coupling.count) for layer in graph.layers]
    members: dict[bytes, list[int]] = {}
    for bundle, channels in zip(removable, np.stack([each[removable] for each in by_layer], 1), strict=True):
        members.setdefault(channels.tobytes(), []).append(bundle)
    return [_Family(np.array(alike), np.frombuffer(channels, np.int64)) for channels, alike in members.items()]
