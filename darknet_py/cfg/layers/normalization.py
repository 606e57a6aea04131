"""[batchnorm], [normalization] and [l2norm]: three ways to bring values to a standard size."""

from ..dialects import ALEXEYAB, PJREDDIE
from ..spec import key, spec
from ..values import positive, real
from .base import Array, Layer, Shape, batch_norm_arrays


@spec
class Batchnorm(Layer):
    section_names = ("batchnorm",)
    fork = ALEXEYAB  # pjreddie's has it too, but crashes on a CPU

    @property
    def arrays(self) -> tuple[Array, ...]:
        channels = self.input.channels
        if self.dialect.batchnorm_layer_learns:
            return (Array("bias", (channels,)), *batch_norm_arrays(channels))
        return tuple(array._replace(learned=False) for array in batch_norm_arrays(channels))


@spec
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


@spec
class L2Norm(Layer):
    section_names = ("l2norm",)
    fork = PJREDDIE
