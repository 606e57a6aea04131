"""Specs of the layers that keep their input's shape."""

from dataclasses import dataclass

from .dialects import ALEXEYAB, PJREDDIE
from .layer import Activated, Array, Layer, Shape, activation_name, batch_norm_arrays
from .learning import DropoutLearning
from .spec import key
from .values import positive, real


@dataclass(frozen=True, kw_only=True)
class Activation(Activated):
    section_names = ("activation",)

    activation: str = key(activation_name, "linear")

    @property
    def summary(self) -> str:
        return self.activation


@dataclass(frozen=True, kw_only=True)
class Batchnorm(Layer):
    section_names = ("batchnorm",)
    fork = ALEXEYAB  # pjreddie's has it too, but crashes on a CPU

    @property
    def arrays(self) -> tuple[Array, ...]:
        channels = self.input.channels
        if self.dialect.batchnorm_layer_learns:
            return (Array("bias", (channels,)), *batch_norm_arrays(channels))
        return tuple(array._replace(learned=False) for array in batch_norm_arrays(channels))


@dataclass(frozen=True, kw_only=True)
class Normalization(Layer):
    """AlexNet's local response normalisation."""

    section_names = ("normalization", "lrn")

    size: int = key(positive, 5)
    alpha: float = key(real, 0.0001)
    beta: float = key(real, 0.75)
    kappa: float = key(real, 1.0)

    def infer_shape(self) -> Shape:
        if self.size // 2 > self.input.channels:
            raise self.problem(f"with {self.input.channels} channels, choose a smaller size.", "size")
        return self.input


@dataclass(frozen=True, kw_only=True)
class L2Norm(Layer):
    section_names = ("l2norm",)
    fork = PJREDDIE


@dataclass(frozen=True, kw_only=True)
class Empty(Layer):
    section_names = ("empty", "silence")
    fork = ALEXEYAB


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
