"""Specs of the layers that have weights."""

from dataclasses import dataclass

from .dialects import ALEXEYAB
from .layer import Activated, Array, Layer, Shape, SizeError, activation_name
from .learning import ConvolutionalLearning
from .spec import key, names
from .values import flag, natural, positive


def _batch_norm_arrays(channels: int) -> tuple[Array, ...]:
    return (
        Array("scale", (channels,)),
        Array("rolling_mean", (channels,), learned=False),
        Array("rolling_variance", (channels,), learned=False),
    )


@dataclass(frozen=True, kw_only=True)
class Weighted(Activated):
    activation: str = key(activation_name, "logistic")

    @property
    def fan_in(self) -> int:
        """How many inputs each output is computed from."""
        raise NotImplementedError

    @property
    def flops(self) -> int:
        return 2 * self.fan_in * self.shape.size


@dataclass(frozen=True, kw_only=True)
class Convolutional(Weighted):
    section_names = ("convolutional", "conv")
    training_spec = ConvolutionalLearning
    passive_keys = names("bin_output stream wait_stream", ALEXEYAB)
    refused_keys = Layer.refused_keys | names("binary xnor") | names("antialiasing coordconv share_index", ALEXEYAB)

    filters: int = key(positive, 1)
    size: int = key(positive, 1)
    stride: int = key(positive, 1)
    stride_x: int = key(positive, lambda above: above.stride, fork=ALEXEYAB)
    stride_y: int = key(positive, lambda above: above.stride, fork=ALEXEYAB)
    dilation: int = key(positive, 1, fork=ALEXEYAB)
    groups: int = key(positive, 1)
    pad: bool = key(flag, False)
    padding: int = key(natural, 0)
    batch_normalize: bool = key(flag, False)
    cbn: bool = key(flag, False, fork=ALEXEYAB)  # batch norm that pools statistics over subdivisions in training
    flipped: bool = key(flag, False)

    @property
    def spacing(self) -> int:
        """The dilation in effect."""
        return self.dilation if self.size > 1 else 1

    @property
    def border(self) -> int:
        """Pixels of zeros on each side."""
        return (self.size // 2 if self.pad else self.padding) * self.spacing

    @property
    def fan_in(self) -> int:
        return self.input.channels // self.groups * self.size**2

    def infer_shape(self) -> Shape:
        if self.input.channels % self.groups or self.filters % self.groups:
            raise self.problem(
                f"groups={self.groups} must divide both the {self.input.channels} input channels "
                f"and filters={self.filters}. Change one of them.",
                "groups",
            )
        growth = 2 * self.border - self.spacing * (self.size - 1)
        if growth and self.spacing > 1:
            raise self.problem("Darknet can dilate only an odd size with pad=1. Set both, or dilation=1.", "dilation")
        return Shape(
            self.filters,
            (self.input.height + growth - 1) // self.stride_y + 1,
            (self.input.width + growth - 1) // self.stride_x + 1,
        )

    @property
    def arrays(self) -> tuple[Array, ...]:
        kernel = (self.filters, self.input.channels // self.groups, self.size, self.size)
        batch_norm = _batch_norm_arrays(self.filters) if self.batch_normalize or self.cbn else ()
        return (Array("bias", (self.filters,)), *batch_norm, Array("weight", kernel, transposed=self.flipped))

    @property
    def summary(self) -> str:
        stride = self.stride_x if self.stride_x == self.stride_y else f"{self.stride_x},{self.stride_y}"
        groups = f" groups {self.groups}" if self.groups > 1 else ""
        dilation = f" dilation {self.spacing}" if self.spacing > 1 else ""
        return f"{self.size}x{self.size}/{stride}{groups}{dilation} {self.activation}"


@dataclass(frozen=True, kw_only=True)
class Local(Weighted):
    """A convolution with separate weights at each position."""

    section_names = ("local",)

    filters: int = key(positive, 1)
    size: int = key(positive, 1)
    stride: int = key(positive, 1)
    pad: int = key(natural, 0)  # pixels, not a flag

    @property
    def fan_in(self) -> int:
        return self.input.channels * self.size**2

    def infer_shape(self) -> Shape:
        sides = self.input[1:]
        windows = [(side + 2 * self.pad - self.size) // self.stride + 1 for side in sides]
        if self.pad and windows != [(side - 1) // self.stride + 1 for side in sides]:
            raise self.problem(
                f"pad={self.pad} does not fit size={self.size}, and Darknet would misplace the windows. "
                "Use pad=0, or size=3 with pad=1.",
                "pad",
                SizeError,
            )
        return Shape(self.filters, *windows)

    @property
    def arrays(self) -> tuple[Array, ...]:
        positions = self.shape.height * self.shape.width
        return (Array("bias", tuple(self.shape)), Array("weight", (positions, self.filters, self.fan_in)))

    @property
    def summary(self) -> str:
        return f"{self.size}x{self.size}/{self.stride} {self.activation}"


@dataclass(frozen=True, kw_only=True)
class Connected(Weighted):
    section_names = ("connected", "conn")

    output: int = key(positive, 1)
    batch_normalize: bool = key(flag, False)

    @property
    def fan_in(self) -> int:
        return self.input.size

    def infer_shape(self) -> Shape:
        return Shape(self.output, 1, 1)

    @property
    def arrays(self) -> tuple[Array, ...]:
        weight = Array("weight", (self.output, self.fan_in), transposed_in_old_files=True)
        return (
            Array("bias", (self.output,)),
            weight,
            *(_batch_norm_arrays(self.output) if self.batch_normalize else ()),
        )

    @property
    def summary(self) -> str:
        return self.activation
