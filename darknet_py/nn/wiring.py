"""Runs the layers of a graph in order, and frees each result as soon as no later layer reads it."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from torch import Tensor

from ..cfg.layers.base import IMAGE

Operation = Callable[..., Tensor]


class Wiring:
    def __init__(self, sources: Mapping[int, Sequence[int]], outputs: Sequence[int]) -> None:
        """`sources` maps the index of each layer to run, in running order, to the indices of the layers it reads."""
        last_reader = {index: index for index in sources}
        last_reader |= {source: index for index, reads in sources.items() for source in reads}
        freed: dict[int, list[int]] = {index: [] for index in sources}
        for source in last_reader.keys() - set(outputs):
            freed[last_reader[source]].append(source)
        self.steps = [(index, tuple(reads), freed[index]) for index, reads in sources.items()]
        self.outputs = tuple(outputs)

    def run(self, operations: Iterable[Operation], images: Tensor) -> tuple[Tensor, ...]:
        results = {IMAGE: images}
        for operation, (index, reads, freed) in zip(operations, self.steps, strict=True):
            results[index] = operation(*[results[source] for source in reads])
            for source in freed:
                del results[source]
        return tuple([results[index] for index in self.outputs])
