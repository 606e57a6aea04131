"""[sam] and [scale_channels], which multiply an earlier layer by a gate."""

from functools import cached_property

from ..dialects import ALEXEYAB
from ..spec import key, spec
from ..values import flag, integer
from .base import Activated, Shape, SizeError, activation_name


@spec
class Gate(Activated):
    """An earlier layer, multiplied by the one just before."""

    fork = ALEXEYAB

    activation: str = key(activation_name, "linear")
    gated: int = key(integer, name="from")

    @cached_property
    def sources(self) -> tuple[int, ...]:
        return (self.index - 1, *self.resolve("from", (self.gated,)))

    def gate_shape(self, gated: Shape) -> Shape:
        raise NotImplementedError

    def infer_shape(self) -> Shape:
        gated = self.shapes[self.sources[1]]
        if self.input != self.gate_shape(gated):
            raise self.problem(
                f"to multiply layer {self.sources[1]} ({gated}), the layer above must give {self.gate_shape(gated)}, "
                f"not {self.input}.",
                "from",
                SizeError,
            )
        return gated

    @property
    def summary(self) -> str:
        return f"x {self.sources[1]} {self.activation}"


@spec
class Sam(Gate):
    section_names = ("sam",)

    def gate_shape(self, gated: Shape) -> Shape:
        return gated


@spec
class ScaleChannels(Gate):
    section_names = ("scale_channels",)

    scale_wh: bool = key(flag, False)

    def gate_shape(self, gated: Shape) -> Shape:
        return gated._replace(channels=1) if self.scale_wh else Shape(gated.channels, 1, 1)
