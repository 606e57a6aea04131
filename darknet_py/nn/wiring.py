"""The graph runner, for the plain network and the engine alike."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from torch import Tensor

from ..cfg.layers.base import IMAGE

Operation = Callable[..., Tensor]


class Wiring:
    """Which results each step reads, and when each can be freed."""

    def __init__(self, sources: Mapping[int, Sequence[int]], outputs: Sequence[int]) -> None:
        """`sources` has the steps in running order, each under the index of the layer whose result it gives."""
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
