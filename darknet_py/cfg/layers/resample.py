"""[upsample], [reorg], [reorg3d] and [crop], which change the width and height without any weights."""

from ..dialects import ALEXEYAB, PJREDDIE
from ..spec import key, spec
from ..values import flag, integer, natural, positive, real
from .base import Layer, Shape, SizeError, TrainOptions


@spec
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


@spec
class Blocks(Layer):
    """A layer that moves blocks of pixels into channels, or with `reverse` back out of them."""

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


@spec
class Reorg3d(Blocks):
    section_names = ("reorg3d",)
    fork = ALEXEYAB

    def infer_shape(self) -> Shape:
        if self.reverse:
            raise self.problem("Darknet scrambles the values in reverse. Use [reorg] or [upsample].", "reverse")
        return super().infer_shape()


@spec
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


@spec
class CropTrainOptions(TrainOptions):
    flip: bool = key(flag, False)
    angle: float = key(real, 0.0)
    saturation: float = key(real, 1.0)
    exposure: float = key(real, 1.0)
    shift: float = key(real, 0.0)


@spec
class Crop(Layer):
    """Takes the middle of its input, or in training a random part."""

    section_names = ("crop",)
    training_spec = CropTrainOptions

    crop_width: int = key(positive, 1)
    crop_height: int = key(positive, 1)
    noadjust: bool = key(flag, False)  # otherwise 0..1 becomes -1..1

    def infer_shape(self) -> Shape:
        if self.crop_width > self.input.width or self.crop_height > self.input.height:
            raise self.problem(f"the crop is larger than its {self.input} input. Make it smaller.", "crop_width")
        return Shape(self.input.channels, self.crop_height, self.crop_width)


def _shrunk(layer: Layer, factor: int) -> tuple[int, int]:
    _, height, width = layer.input
    if height % factor or width % factor:
        raise layer.problem(f"the stride, {factor}, does not divide its {layer.input} input.", "stride", SizeError)
    return height // factor, width // factor
