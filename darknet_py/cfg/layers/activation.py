"""[activation] applies an activation to the layer before it, and [empty] does nothing."""

from ..dialects import ALEXEYAB
from ..spec import key, spec
from .base import Activated, Layer, activation_name


@spec
class Activation(Activated):
    section_names = ("activation",)

    activation: str = key(activation_name, "linear")

    @property
    def summary(self) -> str:
        return self.activation


@spec
class Empty(Layer):
    section_names = ("empty", "silence")
    fork = ALEXEYAB
