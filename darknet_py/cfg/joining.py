"""Specs of the layers that read earlier layers."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from .dialects import ALEXEYAB, PJREDDIE, Dialect
from .layer import Activated, Array, Layer, Shape, SizeError, activation_name
from .spec import key, names
from .values import flag, integer, list_of, natural, one_of, positive, real


@dataclass(frozen=True, kw_only=True)
class Route(Layer):
    section_names = ("route",)
    passive_keys = names("stream wait_stream", ALEXEYAB)

    layers: tuple[int, ...] = key(list_of(integer))
    groups: int = key(positive, 1, fork=ALEXEYAB)
    group_id: int = key(natural, 0, fork=ALEXEYAB)

    @cached_property
    def sources(self) -> tuple[int, ...]:
        return self.resolve("layers", self.layers)

    def infer_shape(self) -> Shape:
        if self.group_id >= self.groups:
            raise self.problem(f"write a group_id from 0 to {self.groups - 1}, as groups={self.groups}.", "group_id")
        for source in self.sources:
            shape = self.shapes[source]
            if shape[1:] != self.input[1:]:
                raise self.problem(
                    f"cannot join layer {self.sources[0]} ({self.input}) and layer {source} ({shape}), "
                    "which differ in width or height.",
                    "layers",
                    SizeError,
                )
            if shape.channels % self.groups:
                raise self.problem(f"choose groups that divide layer {source}'s {shape.channels} channels.", "groups")
        return self.input._replace(channels=sum(self.shapes[source].channels for source in self.sources) // self.groups)

    @property
    def summary(self) -> str:
        part = f" group {self.group_id} of {self.groups}" if self.groups > 1 else ""
        return ", ".join(map(str, self.sources)) + part


@dataclass(frozen=True, kw_only=True)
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


@dataclass(frozen=True, kw_only=True)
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


@dataclass(frozen=True, kw_only=True)
class Sam(Gate):
    section_names = ("sam",)

    def gate_shape(self, gated: Shape) -> Shape:
        return gated


@dataclass(frozen=True, kw_only=True)
class ScaleChannels(Gate):
    section_names = ("scale_channels",)

    scale_wh: bool = key(flag, False)

    def gate_shape(self, gated: Shape) -> Shape:
        return gated._replace(channels=1) if self.scale_wh else Shape(gated.channels, 1, 1)
