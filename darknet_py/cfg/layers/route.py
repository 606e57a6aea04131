"""[route], which joins the channels of the earlier layers that it lists."""

from functools import cached_property

from ..dialects import ALEXEYAB
from ..spec import key, names, spec
from ..values import integer, list_of, natural, positive
from .base import Layer, Shape, SizeError


@spec
class Route(Layer):
    section_names = ("route",)
    passive_keys = names("stream wait_stream", ALEXEYAB)

    layers: tuple[int, ...] = key(list_of(integer))
    groups: int = key(positive, 1, fork=ALEXEYAB)
    group_id: int = key(natural, 0, fork=ALEXEYAB)

    @cached_property
    def sources(self) -> tuple[int, ...]:
        return self.resolve("layers", self.layers)

    def infer_shape(self) -> Shape:
        if self.group_id >= self.groups:
            raise self.problem(f"write a group_id from 0 to {self.groups - 1}, as groups={self.groups}.", "group_id")
        for source in self.sources:
            shape = self.shapes[source]
            if shape[1:] != self.input[1:]:
                raise self.problem(
                    f"cannot join layer {self.sources[0]} ({self.input}) and layer {source} ({shape}), "
                    "which differ in width or height.",
                    "layers",
                    SizeError,
                )
            if shape.channels % self.groups:
                raise self.problem(f"choose groups that divide layer {source}'s {shape.channels} channels.", "groups")
        return self.input._replace(channels=sum(self.shapes[source].channels for source in self.sources) // self.groups)

    @property
    def summary(self) -> str:
        part = f" group {self.group_id} of {self.groups}" if self.groups > 1 else ""
        return ", ".join(map(str, self.sources)) + part
