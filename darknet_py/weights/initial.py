"""The weights that Darknet starts training from: `make_convolutional_layer` and its like."""

import math

import numpy as np

from ..cfg.graph import Graph
from ..cfg.header import Header
from ..cfg.layers.base import Layer, Weighted
from ..cfg.layers.convolution import Deconvolutional, Filters, Local
from .format import LayerArrays, Weights


def initial_weights(graph: Graph, random: "np.random.Generator") -> Weights:
    layers = [_initial_arrays(layer, random) for layer in graph.layers]
    return Weights(Header(graph.dialect.header_version), layers)


def _initial_arrays(layer: Layer, random: "np.random.Generator") -> LayerArrays:
    """Scales are 1 and weights are random. The rest is 0, even the rolling variance."""
    arrays = {array.name: np.full(array.shape, array.name == "scale", np.float32) for array in layer.arrays}
    if not (arrays and isinstance(layer, Weighted)):
        return arrays
    drawn = arrays["weight"][0] if isinstance(layer, Local) else arrays["weight"]  # Darknet fills one position only
    if isinstance(layer, Filters) and layer.dialect.normal_conv_init:
        drawn[...] = random.standard_normal(drawn.shape, np.float32)
    else:
        drawn[...] = 2 * random.random(drawn.shape, np.float32) - 1
    if isinstance(layer, Deconvolutional):
        drawn *= 0.02 * math.prod(layer.shape[1:]) / math.prod(layer.input[1:])
    else:
        drawn *= math.sqrt(2 / layer.fan_in)
    return arrays
