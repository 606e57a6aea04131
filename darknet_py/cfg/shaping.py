"""Specs of the layers that pool, join and rearrange, without weights."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from .dialects import ALEXEYAB, PJREDDIE, Dialect
from .layer import Activated, Layer, Shape, SizeError, activation_name
from .learning import DropoutLearning
from .spec import key, names
from .values import flag, integer, list_of, natural, positive, real


def _shrunk(layer: Layer, factor: int) -> tuple[int, int]:
    _, height, width = layer.input
    if height % factor or width % factor:
        raise layer.problem(f"the stride, {factor}, does not divide its {layer.input} input.", "stride", SizeError)
    return height // factor, width // factor


@dataclass(frozen=True, kw_only=True)
class Maxpool(Layer):
    section_names = ("maxpool", "max")
    passive_keys = names("out_channels", ALEXEYAB)
    refused_keys = Layer.refused_keys | names("maxpool_depth maxpool_zero_nonmax antialiasing", ALEXEYAB)

    stride: int = key(positive, 1)
    stride_x: int = key(positive, lambda above: above.stride, fork=ALEXEYAB)
    stride_y: int = key(positive, lambda above: above.stride, fork=ALEXEYAB)
    size: int = key(positive, lambda above: above.stride)
    padding: int = key(natural, lambda above: above.size - 1)  # both sides together

    def infer_shape(self) -> Shape:
        channels, height, width = self.input
        growth = self.padding - self.size
        return Shape(channels, (height + growth) // self.stride_y + 1, (width + growth) // self.stride_x + 1)

    @property
    def summary(self) -> str:
        stride = self.stride_x if self.stride_x == self.stride_y else f"{self.stride_x},{self.stride_y}"
        return f"{self.size}x{self.size}/{stride}"


@dataclass(frozen=True, kw_only=True)
class Avgpool(Layer):
    section_names = ("avgpool", "avg")

    def infer_shape(self) -> Shape:
        return Shape(self.input.channels, 1, 1)


@dataclass(frozen=True, kw_only=True)
class Dropout(Layer):
    section_names = ("dropout",)
    training_spec = DropoutLearning

    probability: float = key(real, lambda above: above.dialect.dropout_probability)

    def infer_shape(self) -> Shape:
        if not 0 <= self.probability <= 1:
            raise self.problem("write a probability from 0 to 1.", "probability")
        return self.input

    @property
    def summary(self) -> str:
        return f"p={self.probability:g}"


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
    passive_keys = names("weights_normalization", ALEXEYAB)
    refused_keys = Layer.refused_keys | names("weights_type", ALEXEYAB)

    activation: str = key(activation_name, "linear")
    addends: tuple[int, ...] = key(list_of(integer), name="from")
    alpha: float = key(real, 1.0, fork=PJREDDIE)
    beta: float = key(real, 1.0, fork=PJREDDIE)

    @cached_property
    def sources(self) -> tuple[int, ...]:
        return (self.index - 1, *self.resolve("from", self.addends))

    def infer_shape(self) -> Shape:
        _, height, width = self.input
        for source in self.sources[1:]:
            other = self.shapes[source]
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
class Upsample(Layer):
    section_names = ("upsample",)

    stride: int = key(integer, 2)  # if negative, blocks are summed
    scale: float = key(real, 1.0)

    def infer_shape(self) -> Shape:
        channels, height, width = self.input
        if self.stride == 0:
            raise self.problem("write a positive stride to enlarge, or a negative one to shrink.", "stride")
        if self.stride < 0:
            return Shape(channels, *_shrunk(self, -self.stride))
        return Shape(channels, height * self.stride, width * self.stride)

    @property
    def summary(self) -> str:
        return f"x{self.stride}" if self.stride > 0 else f"/{-self.stride}"


@dataclass(frozen=True, kw_only=True)
class Reorg(Layer):
    section_names = ("reorg",)

    stride: int = key(positive, 1)
    reverse: bool = key(flag, False)
    flatten: bool = key(flag, False, fork=PJREDDIE)
    extra: int = key(natural, 0, fork=PJREDDIE)  # zeros after the flat input

    def infer_shape(self) -> Shape:
        channels, height, width = self.input
        block = self.stride**2
        if self.extra and self.flatten:
            raise self.problem("extra and flatten exclude each other. Remove one.", "extra")
        if self.extra:
            return Shape(self.input.size + self.extra, 1, 1)
        if channels % block and (self.reverse or not self.flatten):
            raise self.problem(f"its input has {channels} channels. Make that a multiple of {block}.", "stride")
        if self.reverse:
            return Shape(channels // block, height * self.stride, width * self.stride)
        return Shape(channels * block, *_shrunk(self, self.stride))

    @property
    def summary(self) -> str:
        return f"{'x' if self.reverse else '/'}{self.stride}"
