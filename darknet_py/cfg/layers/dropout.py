"""[dropout], which zeroes random values in training and does nothing otherwise."""

from ..dialects import ALEXEYAB
from ..spec import key, spec
from ..values import flag, natural, real
from .base import Layer, Shape, TrainOptions


@spec
class DropoutTrainOptions(TrainOptions):
    dropblock: bool = key(flag, False, fork=ALEXEYAB)
    dropblock_size_rel: float = key(real, 0.0, fork=ALEXEYAB)
    dropblock_size_abs: int = key(natural, lambda above: 0 if above.dropblock_size_rel else 7, fork=ALEXEYAB)


@spec
class Dropout(Layer):
    section_names = ("dropout",)
    training_spec = DropoutTrainOptions

    probability: float = key(real, lambda above: above.dialect.dropout_probability)

    def infer_shape(self) -> Shape:
        if not 0 <= self.probability <= 1:
            raise self.problem("write a probability from 0 to 1.", "probability")
        return self.input

    @property
    def summary(self) -> str:
        return f"p={self.probability:g}"
