""".weights files as named arrays, laid out as the layer specs say. No torch."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import BinaryIO

import numpy as np

from .cfg.graph import Graph
from .cfg.header import Header, read_header
from .cfg.layers.base import Array, Layer, Weighted
from .cfg.layers.convolution import Deconvolutional, Filters, Local
from .errors import DarknetError
from .utils.arrays import Floats
from .utils.files import StrPath, reading, writing

LayerArrays = dict[str, Floats]


@dataclass
class Weights:
    header: Header
    layers: list[LayerArrays]  # one entry for every layer of the graph


def read_weights(path: StrPath, graph: Graph, allow_longer: bool = False) -> Weights:
    """Read a file that fits the graph exactly, and refuse any other."""
    header, length = read_header(path)
    if length < 4 * graph.weight_floats or (length > 4 * graph.weight_floats and not allow_longer):
        raise DarknetError(_misfit(path, graph, length))
    with reading(path) as file:
        file.seek(header.layout.size)
        layers = [{array.name: _read_array(file, array, header) for array in layer.arrays} for layer in graph.layers]
    return Weights(header, layers)


def read_starting_weights(
    path: StrPath, graph: Graph, random: np.random.Generator, clear: bool = False
) -> tuple[Weights, str]:
    """For training, a backbone or a net with another class count will do too. Also says what was loaded."""
    header, length = read_header(path)
    if length == 4 * graph.weight_floats:
        weights = read_weights(path, graph)
        return replace(weights, header=Header(header.version)) if clear else weights, "all layers"
    first_missing, is_backbone = _end_of_file(graph, length)
    if first_missing and is_backbone:
        stored = {layer: layer.weight_floats for layer in graph.layers[: first_missing.index]}
        loaded = f"layers 0 to {first_missing.index - 1}; stopped at {_described(first_missing)}"
    elif length % 4 == 0 and (classes := _fitting_classes(graph, length // 4)):
        growth = _floats_per_class(graph)
        stored = {
            layer: layer.weight_floats + (classes - _classes(graph)) * growth.get(layer, 0) for layer in graph.layers
        }
        skipped = " and ".join(map(_described, growth))
        loaded = f"made for {classes} classes: loading stopped at {skipped}, which start afresh; all other layers fit"
    else:
        raise DarknetError(_misfit(path, graph, length))
    weights = initial_weights(graph, random)
    with reading(path) as file:
        file.seek(header.layout.size)
        for layer, floats in stored.items():
            if floats == layer.weight_floats:
                weights.layers[layer.index] = {array.name: _read_array(file, array, header) for array in layer.arrays}
            else:
                file.seek(4 * floats, os.SEEK_CUR)
    return weights, loaded


def write_weights(path: StrPath, graph: Graph, weights: Weights) -> None:
    with writing(path) as file:
        file.writelines(file_chunks(graph, weights))


def file_chunks(graph: Graph, weights: Weights) -> Iterator[bytes | memoryview]:
    yield weights.header.to_bytes()
    for layer, arrays in zip(graph.layers, weights.layers, strict=True):
        for array in layer.arrays:
            values = arrays[array.name]
            if values.shape != array.shape:
                raise layer.problem(
                    f"its {array.name} has shape {values.shape} but the cfg gives {array.shape}. "
                    "Load a cfg that describes the changed network."
                )
            if _is_transposed(array, weights.header):
                values = np.moveaxis(values, 0, -1)
            yield np.ascontiguousarray(values, "<f4").data


def read_valid_weights(path: StrPath, graph: Graph, allow_longer: bool = False) -> Weights:
    weights = read_weights(path, graph, allow_longer)
    require_valid(path, graph, weights)
    return weights


def require_valid(path: StrPath, graph: Graph, weights: Weights) -> None:
    for layer, arrays in zip(graph.layers, weights.layers, strict=True):
        for name, values in arrays.items():
            floor = -layer.dialect.epsilons[0] if name == "rolling_variance" else np.finfo(np.float32).min
            if not (values.min() >= floor and np.isfinite(values.max())):
                raise DarknetError(
                    f"{path}: the {name} of {_described(layer)} holds NaN or another impossible value, "
                    "as when training has diverged. Use an earlier checkpoint."
                )


def initial_weights(graph: Graph, random: np.random.Generator) -> Weights:
    """The weights that Darknet starts training from."""
    layers = [_initial_arrays(layer, random) for layer in graph.layers]
    return Weights(Header(graph.dialect.header_version), layers)


def _initial_arrays(layer: Layer, random: np.random.Generator) -> LayerArrays:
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


def _is_transposed(array: Array, header: Header) -> bool:
    return array.transposed or (array.transposed_in_old_files and header.is_old)


def _read_array(file: BinaryIO, array: Array, header: Header) -> Floats:
    values = np.fromfile(file, "<f4", array.size)
    if values.size < array.size:
        raise DarknetError(f"{file.name}: the file shrank while it was read. Try again once it is fully written.")
    if _is_transposed(array, header):
        return np.moveaxis(values.reshape(*array.shape[1:], array.shape[0]), -1, 0)
    return values.reshape(array.shape)


def _described(layer: Layer) -> str:
    return f"layer {layer.index} [{layer.kind}] ({layer.section.place()})"


def _end_of_file(graph: Graph, length: int) -> tuple[Layer | None, bool]:
    """The first layer that `length` bytes do not hold whole, and whether they end cleanly just before it."""
    start = 0
    for layer in graph.layers:
        if start + 4 * layer.weight_floats > length:
            return layer, 0 < length == start
        start += 4 * layer.weight_floats
    return None, False


def _misfit(path: StrPath, graph: Graph, length: int) -> str:
    first_missing, is_backbone = _end_of_file(graph, length)
    problem = (
        f"{path}: too {'short' if first_missing else 'long'} for {graph.path}: "
        f"{length:,} bytes of weights where the cfg needs {4 * graph.weight_floats:,}."
    )
    if length % 4 == 0 and (classes := _fitting_classes(graph, length // 4)):
        place = graph.heads[0].section.place("classes") if graph.heads else _last_weighted(graph).section.place()
        return f"{problem} They would fit classes={classes} ({place}). Use the cfg that they were trained with."
    if not first_missing:
        return f"{problem} Bytes are left after {_described(graph.layers[-1])}. Use the cfg they were trained with."
    if is_backbone:
        return (
            f"{problem} They stop just before {_described(first_missing)}, like a backbone for training. "
            "Use the fully trained weights."
        )
    return (
        f"{problem} They end inside {_described(first_missing)}. "
        "Download the file again, or use the cfg that it was trained with."
    )


def _classes(graph: Graph) -> int:
    return graph.heads[0].classes if graph.heads else graph.output_layer.shape.size


def _last_weighted(graph: Graph) -> Layer:
    return next((layer for layer in reversed(graph.layers) if isinstance(layer, Weighted)), graph.output_layer)


def _floats_per_class(graph: Graph) -> dict[Layer, int]:
    """For each layer that feeds a head, or for a classifier's last one with weights."""
    if graph.is_classifier:
        last = _last_weighted(graph)
        return {last: last.weight_floats // _classes(graph)} if last.shape.channels == _classes(graph) else {}
    feeders = ((head, graph.layers[head.index - 1]) for head in graph.heads)
    return {
        feeder: head.outputs_per_class * feeder.weight_floats // feeder.shape.channels
        for head, feeder in feeders
        if isinstance(feeder, Weighted)
    }


def _fitting_classes(graph: Graph, floats: int) -> int | None:
    """The class count with which the cfg would have this many weights."""
    per_class = sum(_floats_per_class(graph).values())
    if not per_class:
        return None
    more, remainder = divmod(floats - graph.weight_floats, per_class)
    classes = _classes(graph) + more
    return classes if classes > 0 and not remainder else None
