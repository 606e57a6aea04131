"""[shortcut], which adds earlier layers to the one before it."""

from collections.abc import Iterator
from functools import cached_property

from ..dialects import ALEXEYAB, PJREDDIE, Dialect
from ..spec import key, spec
from ..values import integer, list_of, one_of, real
from .base import Activated, Array, Shape, SizeError, activation_name


@spec
class Shortcut(Activated):
    section_names = ("shortcut",)

    activation: str = key(activation_name, "linear")
    addends: tuple[int, ...] = key(list_of(integer), name="from")
    alpha: float = key(real, 1.0, fork=PJREDDIE)
    beta: float = key(real, 1.0, fork=PJREDDIE)
    weights_type: str = key(one_of(("none", "per_feature", "per_layer", "per_channel")), "none", fork=ALEXEYAB)
    weights_normalization: str = key(one_of(("none", "relu", "avg_relu", "softmax")), "none", fork=ALEXEYAB)

    @property
    def is_plain_sum(self) -> bool:
        return self.alpha == self.beta == 1 and not self.arrays

    @property
    def arrays(self) -> tuple[Array, ...]:
        if self.weights_type == "none":
            return ()
        channels = self.input.channels if self.weights_type == "per_channel" else 1
        return (Array("scale", (len(self.sources), channels)),)

    @cached_property
    def sources(self) -> tuple[int, ...]:
        return (self.index - 1, *self.resolve("from", self.addends))

    def infer_shape(self) -> Shape:
        _, height, width = self.input
        for source in self.sources[1:]:
            other = self.shapes[source]
            if self.arrays and other[1:] != self.input[1:]:
                raise self.problem(f"cannot weigh layer {source} ({other}) against {self.input}.", "from", SizeError)
            if (other.width // width, width // other.width) != (other.height // height, height // other.height):
                raise self.problem(
                    f"cannot add layer {source} ({other}) to {self.input}: width and height differ by unlike factors.",
                    "from",
                    SizeError,
                )
        return self.input

    def fork_features(self) -> Iterator[tuple[Dialect, str]]:
        yield from super().fork_features()
        if len(self.addends) > 1:
            yield ALEXEYAB, f"a shortcut from several layers on line {self.section.line}"
        if any(self.shapes[source][1:] != self.input[1:] for source in self.sources):
            yield PJREDDIE, f"a shortcut across sizes on line {self.section.line}"

    @property
    def summary(self) -> str:
        return f"+ {', '.join(map(str, self.sources[1:]))} {self.activation}"
