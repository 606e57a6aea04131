"""Where the two Darknets differ. Other code reads these fields and never asks for a dialect's name."""

from dataclasses import dataclass, replace

from ..errors import DarknetError


@dataclass(frozen=True)
class Dialect:
    name: str
    header_version: tuple[int, int, int]
    letterbox: bool
    dropout_probability: float
    normal_conv_init: bool  # otherwise uniform
    region_logistic_classes: bool  # with softmax=0; otherwise class scores stay raw
    region_interleaved: bool  # the layer's output is [h, w, anchor, entry], with x and y raw
    region_classfix: bool  # classfix=-1 drops boxes whose objectness is under .5
    # Batch norm divides by sqrt(variance + first) + second. GPU builds agree; CPU builds do not.
    cpu_epsilons: tuple[float, float]
    epsilons: tuple[float, float] = (1e-5, 0.0)

    def with_cpu_parity(self) -> "Dialect":
        """This dialect as its CPU build computes it."""
        return replace(self, epsilons=self.cpu_epsilons)


PJREDDIE = Dialect(
    name="pjreddie",
    header_version=(0, 2, 0),
    letterbox=True,
    dropout_probability=0.5,
    normal_conv_init=True,
    region_logistic_classes=True,
    region_interleaved=False,
    region_classfix=False,
    cpu_epsilons=(0.0, 1e-6),
)
ALEXEYAB = Dialect(
    name="alexeyab",
    header_version=(0, 2, 5),
    letterbox=False,
    dropout_probability=0.2,
    normal_conv_init=False,
    region_logistic_classes=False,
    region_interleaved=True,
    region_classfix=True,
    cpu_epsilons=(1e-5, 0.0),
)
DIALECTS = {dialect.name: dialect for dialect in (PJREDDIE, ALEXEYAB)}


def dialect_named(name: str) -> Dialect:
    if name not in DIALECTS:
        raise DarknetError(f"There is no dialect {name!r}. Choose {' or '.join(DIALECTS)}.")
    return DIALECTS[name]
