"""Specs of the layers that pool, crop and rearrange, without weights."""

from dataclasses import dataclass

from .dialects import ALEXEYAB, PJREDDIE
from .layer import Layer, Shape, SizeError
from .learning import CropLearning
from .spec import key, names
from .strides import Strides
from .values import flag, integer, natural, positive, real


def _shrunk(layer: Layer, factor: int) -> tuple[int, int]:
    _, height, width = layer.input
    if height % factor or width % factor:
        raise layer.problem(f"the stride, {factor}, does not divide its {layer.input} input.", "stride", SizeError)
    return height // factor, width // factor


@dataclass(frozen=True, kw_only=True)
class Pool(Layer):
    stride: int = key(positive, 1)
    stride_x: int = key(positive, lambda above: above.stride, fork=ALEXEYAB)
    stride_y: int = key(positive, lambda above: above.stride, fork=ALEXEYAB)
    size: int = key(positive, lambda above: above.stride)
    padding: int = key(natural, lambda above: above.size - 1)  # both sides together

    @property
    def strides(self) -> Strides:
        return Strides(self.stride_y, self.stride_x)

    def infer_shape(self) -> Shape:
        return self.strides.output(self.input, self.padding - self.size)

    @property
    def summary(self) -> str:
        return f"{self.size}x{self.size}/{self.strides}"


@dataclass(frozen=True, kw_only=True)
class Maxpool(Pool):
    section_names = ("maxpool", "max")
    refused_keys = Layer.refused_keys | names("maxpool_zero_nonmax", ALEXEYAB)

    antialiasing: int = key(natural, 0, fork=ALEXEYAB)
    maxpool_depth: bool = key(flag, False, fork=ALEXEYAB)  # over channels instead of pixels
    out_channels: int = key(positive, 1, fork=ALEXEYAB)

    @property
    def strides(self) -> Strides:
        return Strides(self.stride_y, self.stride_x, self.antialiasing)

    def infer_shape(self) -> Shape:
        if not self.maxpool_depth:
            return super().infer_shape()
        if self.antialiasing or self.out_channels > self.input.channels:
            raise self.problem(
                f"maxpool_depth needs antialiasing=0, and out_channels of at most {self.input.channels}.",
                "maxpool_depth",
            )
        return self.input._replace(channels=self.out_channels)

    @property
    def summary(self) -> str:
        return "over channels" if self.maxpool_depth else super().summary


@dataclass(frozen=True, kw_only=True)
class LocalAvgpool(Pool):
    section_names = ("local_avgpool", "local_avg")
    fork = ALEXEYAB

    def infer_shape(self) -> Shape:
        if self.padding > 2 * (self.size - 1):
            raise self.problem("some windows would hold nothing but padding. Write less.", "padding")
        return super().infer_shape()


@dataclass(frozen=True, kw_only=True)
class Avgpool(Layer):
    section_names = ("avgpool", "avg")

    def infer_shape(self) -> Shape:
        return Shape(self.input.channels, 1, 1)


@dataclass(frozen=True, kw_only=True)
class Crop(Layer):
    """The centre, or in training a random part."""

    section_names = ("crop",)
    training_spec = CropLearning

    crop_width: int = key(positive, 1)
    crop_height: int = key(positive, 1)
    noadjust: bool = key(flag, False)  # otherwise 0..1 becomes -1..1

    def infer_shape(self) -> Shape:
        if self.crop_width > self.input.width or self.crop_height > self.input.height:
            raise self.problem(f"the crop is larger than its {self.input} input. Make it smaller.", "crop_width")
        return Shape(self.input.channels, self.crop_height, self.crop_width)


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
class Blocks(Layer):
    """Moves blocks of pixels into channels, or back."""

    stride: int = key(positive, 1)
    reverse: bool = key(flag, False)

    def require_whole_blocks(self) -> None:
        if self.input.channels % self.stride**2:
            raise self.problem(
                f"its input has {self.input.channels} channels. Make that a multiple of {self.stride**2}.", "stride"
            )

    def infer_shape(self) -> Shape:
        channels, height, width = self.input
        if not self.reverse:
            return Shape(channels * self.stride**2, *_shrunk(self, self.stride))
        self.require_whole_blocks()
        return Shape(channels // self.stride**2, height * self.stride, width * self.stride)

    @property
    def summary(self) -> str:
        return f"{'x' if self.reverse else '/'}{self.stride}"


@dataclass(frozen=True, kw_only=True)
class Reorg3d(Blocks):
    section_names = ("reorg3d",)
    fork = ALEXEYAB

    def infer_shape(self) -> Shape:
        if self.reverse:
            raise self.problem("Darknet scrambles the values in reverse. Use [reorg] or [upsample].", "reverse")
        return super().infer_shape()


@dataclass(frozen=True, kw_only=True)
class Reorg(Blocks):
    section_names = ("reorg",)

    flatten: bool = key(flag, False, fork=PJREDDIE)
    extra: int = key(natural, 0, fork=PJREDDIE)  # zeros after the flat input

    def infer_shape(self) -> Shape:
        if self.extra and self.flatten:
            raise self.problem("extra and flatten exclude each other. Remove one.", "extra")
        if self.extra:
            return Shape(self.input.size + self.extra, 1, 1)
        if not self.flatten:
            self.require_whole_blocks()
        return super().infer_shape()
