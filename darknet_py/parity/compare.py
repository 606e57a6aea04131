"""How far our layers are from Darknet's."""

import math
from typing import NamedTuple

import numpy as np
import torch

from ..backends.eager.network import FoldedNetwork
from ..backends.rewrite import rewrite
from ..cfg.graph import Graph
from ..cfg.layers.base import Activated, Layer
from ..cfg.layers.convolution import Convolutional
from ..cfg.layers.heads import Region
from ..nn.network import Network
from ..utils.arrays import Floats
from ..weights import Weights

LAYER_TOLERANCE = 1e-4


class Outputs(NamedTuple):
    """Flat outputs by layer index. The tuned path has none for the layers that it fuses or skips."""

    plain: dict[int, Floats]
    tuned: dict[int, Floats]


@torch.inference_mode()
def our_outputs(graph: Graph, weights: Weights, image: Floats) -> Outputs:
    batch = torch.from_numpy(image)[None]
    plain = dict(enumerate(Network(graph, weights).layer_outputs(batch)))
    folded = FoldedNetwork(rewrite(graph), weights, torch.device("cpu"), torch.float32)
    tuned = folded.trace(batch.contiguous(memory_format=torch.channels_last))
    return Outputs(*({index: output.flatten().numpy() for index, output in path.items()} for path in (plain, tuned)))


def relative_error(ours: Floats, theirs: Floats) -> float:
    """The largest difference, over Darknet's largest value. Infinite for another size or a NaN."""
    if ours.shape != theirs.shape:
        return math.inf
    error = float(np.abs(ours - theirs).max()) / max(float(np.abs(theirs).max()), 1e-30)
    return math.inf if math.isnan(error) else error


def known_darknet_bug(layer: Layer) -> str | None:
    """Why a CPU build may get this layer wrong."""
    if isinstance(layer, Activated) and layer.activation == "relu6":
        return "AlexeyAB's CPU build returns 0 for relu6"
    if isinstance(layer, Convolutional) and layer.size == 1 and layer.shape[1:] != layer.input[1:]:
        return "CPU builds can ignore the stride and padding of a 1x1 convolution"
    if isinstance(layer, Convolutional) and (layer.binary or layer.xnor):
        return "CPU builds ignore binary=1, and AlexeyAB's packs only 3x3 filters or multiples of 32 channels"
    if isinstance(layer, Region) and layer.tree:
        return "pjreddie's CPU build divides a tree's scores by a temperature of 0"
    if layer.kind == "maxpool" and layer.shape == layer.input:
        return "AlexeyAB's AVX build gets the left edge of a stride-1 maxpool wrong"
    return None
