"""The file format: a header, then each layer's float32 arrays, without any names or sizes.

Only the cfg says where one array ends and the next begins. `load_weights_upto` and `save_weights_upto` in parser.c.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import BinaryIO

import numpy as np

from ..cfg.graph import Graph
from ..cfg.header import Header, read_header
from ..cfg.layers.base import Array, Layer
from ..errors import DarknetError
from ..utils.arrays import Floats
from ..utils.files import StrPath, reading, writing

LayerArrays = dict[str, Floats]


@dataclass
class Weights:
    header: Header
    layers: list[LayerArrays]  # one entry for every layer of the graph


@dataclass(frozen=True)
class WeightsFile:
    path: StrPath
    header: Header
    start: int  # the bytes before the arrays
    length: int  # the bytes from there on

    @classmethod
    def open(cls, path: StrPath, graph: Graph) -> "WeightsFile":
        header, length = read_header(path)
        extra = 4 if _has_long_count(path, header, length - 4 * graph.weight_floats) else 0
        return cls(path, header, header.layout.size + extra, length - extra)

    def fits(self, graph: Graph) -> bool:
        return self.length == 4 * graph.weight_floats

    def values(self) -> Floats:
        """All its floats. They are read from disk only when they are looked at."""
        with reading(self.path) as file:
            count = self.length // 4
            return np.asarray(np.memmap(file, "<f4", "r", self.start, count)) if count else np.zeros(0, np.float32)

    def read(self, layers: Iterable[tuple[int, Iterable[Array]]]) -> list[LayerArrays]:
        """Each layer is given by the float at which it starts, and its arrays."""
        result = []
        with reading(self.path) as file:  # only once, since a training run may replace the file at any time
            for offset, arrays in layers:
                file.seek(self.start + 4 * offset)
                result.append({array.name: self._read_array(file, array) for array in arrays})
        return result

    def read_all(self, graph: Graph) -> Weights:
        offsets = accumulate((layer.weight_floats for layer in graph.layers), initial=0)
        return Weights(self.header, self.read(zip(offsets, [layer.arrays for layer in graph.layers], strict=False)))

    def _read_array(self, file: BinaryIO, array: Array) -> Floats:
        values = np.fromfile(file, "<f4", array.size)
        if values.size < array.size:
            raise DarknetError(f"{self.path}: the file shrank while it was read. Try again once it is fully written.")
        if _is_transposed(array, self.header):
            return np.moveaxis(values.reshape(*array.shape[1:], array.shape[0]), -1, 0)
        return values.reshape(array.shape)


def write_weights(path: StrPath, graph: Graph, weights: Weights) -> None:
    with writing(path) as file:
        file.writelines(file_chunks(graph, weights))


def file_chunks(graph: Graph, weights: Weights) -> Iterator[bytes | memoryview]:
    """The file's bytes, piece by piece."""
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


def require_valid(path: StrPath, graph: Graph, weights: Weights) -> None:
    for layer, arrays in zip(graph.layers, weights.layers, strict=True):
        for name, values in arrays.items():
            if not are_possible(values, name, layer):
                raise DarknetError(
                    f"{path}: the {name} of {described(layer)} holds NaN or another impossible value, "
                    "as when training has diverged. Use an earlier checkpoint."
                )


def are_possible(values: Floats, name: str, layer: Layer) -> bool:
    floor = -layer.dialect.epsilons[0] if name == "rolling_variance" else np.finfo(np.float32).min
    return bool(values.min() >= floor and np.isfinite(values.max()))


def described(layer: Layer) -> str:
    return f"layer {layer.index} [{layer.kind}] ({layer.section.place()})"


def _is_transposed(array: Array, header: Header) -> bool:
    return array.transposed or (array.transposed_in_old_files and header.is_old)


def _has_long_count(path: StrPath, header: Header, surplus_bytes: int) -> bool:
    """In mid-2017, Darknet wrote the count of images seen with 64 bits but still called the version 0.1.

    The upper half is then a word of zeros where the first bias should be. A true bias is 0 only if the next one is too.
    """
    if header.version[:2] != (0, 1) or surplus_bytes == 0:
        return False
    with reading(path) as file:
        file.seek(header.layout.size)
        first, second = file.read(4), file.read(4)
    return first == bytes(4) and (surplus_bytes == 4 or any(second))
