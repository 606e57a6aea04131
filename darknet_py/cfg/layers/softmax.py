"""[softmax], [logistic] and [cost], which end a classifier and compare its output with the truth in training."""

from collections.abc import Iterator
from functools import cached_property

from ..dialects import PJREDDIE, Dialect
from ..spec import key, names, spec
from ..tree import Tree, read_tree
from ..values import flag, one_of, positive, real
from .base import Layer, Shape, TrainOptions

NO_TRUTH = -1234  # in a truth, this marks an output that is to be left alone


@spec
class SoftmaxTrainOptions(TrainOptions):
    noloss: bool = key(flag, False)


@spec
class CostTrainOptions(TrainOptions):
    passive_keys = names("ratio noobj")
    refused_keys = TrainOptions.refused_keys | names("thresh")

    kind: str = key(one_of(("sse", "masked", "smooth", "L1")), "sse", name="type")
    scale: float = key(real, 1.0)
    smooth: float = key(real, 0.0, fork=PJREDDIE)  # the share of the truth that is spread over all outputs


@spec
class Criterion(Layer):
    """A layer that training compares with a truth of the same shape."""


@spec
class Softmax(Criterion):
    """A softmax over all values of its input, or over each of `groups` equal parts."""

    section_names = ("softmax", "soft")
    training_spec = SoftmaxTrainOptions
    refused_keys = Layer.refused_keys | names("spatial")

    groups: int = key(positive, 1)
    temperature: float = key(real, 1.0)
    tree_file: str = key(str, "", name="tree")

    @cached_property
    def tree(self) -> Tree | None:
        return read_tree(self.section, self.input.size) if self.tree_file else None

    def infer_shape(self) -> Shape:
        if not self.temperature > 0:
            raise self.problem("write a temperature over 0.", "temperature")
        if not self.tree and self.input.size % self.groups:
            raise self.problem(f"choose groups that divide its {self.input.size:,} inputs.", "groups")
        return self.input

    @property
    def summary(self) -> str:
        return "tree" if self.tree else f"{self.groups} groups" if self.groups > 1 else ""


@spec
class Logistic(Criterion):
    section_names = ("logistic",)
    fork = PJREDDIE


@spec
class Cost(Criterion):
    """Outside training it does nothing."""

    section_names = ("cost",)
    training_spec = CostTrainOptions

    def fork_features(self) -> Iterator[tuple[Dialect, str]]:
        yield from super().fork_features()
        if (kind := self.section.options.get("type")) and kind.value == "L1":
            yield PJREDDIE, f"type=L1 on line {kind.line}"
