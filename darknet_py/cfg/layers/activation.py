"""[activation] applies an activation to the layer before it, and [empty] does nothing."""

from dataclasses import dataclass

from ..dialects import ALEXEYAB
from ..spec import key
from .base import Activated, Layer, activation_name


@dataclass(frozen=True, kw_only=True)
class Activation(Activated):
    section_names = ("activation",)

    activation: str = key(activation_name, "linear")

    @property
    def summary(self) -> str:
        return self.activation


@dataclass(frozen=True, kw_only=True)
class Empty(Layer):
    section_names = ("empty", "silence")
    fork = ALEXEYAB
