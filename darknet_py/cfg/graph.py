"""A cfg as a graph of layers, each with its shape."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from ..errors import DarknetError, quoted
from ..utils.files import StrPath
from .dialect_choice import Evidence, choose_dialect
from .dialects import PJREDDIE, Dialect
from .layers.base import IMAGE, Layer, Shape, SizeError
from .layers.heads import Detection, Head, Region
from .layers.softmax import Cost, Criterion, Softmax
from .net import Net, Training
from .sections import spec_for
from .syntax import Section, read_sections, warn_of
from .tree import Tree
from .values import MAX_INT


@dataclass(frozen=True)
class Graph:
    net: Net
    layers: tuple[Layer, ...]
    dialect_evidence: Evidence = Evidence.NONE
    dialect_reason: str = ""  # the same in words, for the user

    @property
    def path(self) -> str:
        return self.net.section.path

    @property
    def dialect(self) -> Dialect:
        return self.net.dialect

    @property
    def dialect_line(self) -> str:
        return f"Dialect: {self.dialect.name} ({self.dialect_reason})"

    @property
    def input(self) -> Shape:
        return Shape(self.net.channels, self.net.height, self.net.width)

    @cached_property
    def training(self) -> Training:
        return Training.read(self.net.section, self.dialect)

    @cached_property
    def heads(self) -> tuple[Head, ...]:
        return tuple(layer for layer in self.layers if isinstance(layer, Head))

    @property
    def is_classifier(self) -> bool:
        return not self.heads

    @property
    def output_layer(self) -> Layer:
        """The last one that is not a [cost]."""
        return next((layer for layer in reversed(self.layers) if not isinstance(layer, Cost)), self.layers[-1])

    @property
    def result_layers(self) -> list[int]:
        """The indices of the layers that the heads read, or of the output layer if there is no head."""
        return [head.sources[0] for head in self.heads] or [self.output_layer.index]

    @property
    def loss_layers(self) -> Sequence[Layer]:
        """The layers that compare with the truth in training."""
        return self.heads or [layer for layer in self.layers if isinstance(layer, Criterion)]

    @property
    def tree(self) -> Tree | None:
        """The class tree of the last layer that has one."""
        trees = [layer.tree for layer in self.layers if isinstance(layer, Softmax | Region) and layer.tree]
        return trees[-1] if trees else None

    @property
    def classes(self) -> int:
        """How many classes the net detects. Raises if it is not a detector."""
        if not self.heads:
            raise self.layers[-1].problem(
                "the net ends with no [yolo], [region] or [detection] section, so it finds no boxes. "
                "Use a detector's cfg, or give this one to `classify`, `accuracy` or darknet_py.Classifier."
            )
        first = self.heads[0]
        for head in self.heads:
            if head.classes != first.classes:
                raise head.problem(
                    f"has {head.classes} classes but layer {first.index} has {first.classes}. Make them equal.",
                    "classes",
                )
        return first.classes

    @property
    def label_classes(self) -> int:
        """How many classes a detector's training labels may use."""
        return min(len(head.class_map) if head.class_map else self.classes for head in self.heads)

    @property
    def letterbox(self) -> bool:
        """Whether images keep their proportions. YOLOv1 is trained on stretched ones, whatever the dialect."""
        return self.net.letter_box and not any(isinstance(head, Detection) for head in self.heads)

    def with_net_keys(self, **values: int) -> "Graph":
        """The graph that the cfg would give with these values in [net]."""
        return self.with_keys(self.net, **values)

    def with_keys(self, changed: Net | Layer, **values: float) -> "Graph":
        """The same for any one section."""
        specs = self.net, *self.layers
        sections = [each.section.with_keys(**values) if each is changed else each.section for each in specs]
        rebuilt = _build(sections, self.dialect)
        return replace(self, net=rebuilt.net, layers=rebuilt.layers)

    @property
    def weight_floats(self) -> int:
        return sum(layer.weight_floats for layer in self.layers)

    @property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)

    @property
    def flops(self) -> int:
        return sum(layer.flops for layer in self.layers)


def read_graph(
    cfg: StrPath | list[Section],
    weights: StrPath | None = None,
    *,
    dialect: str | None = None,
    size: tuple[int, int] | None = None,
    cpu_parity: bool = False,
) -> Graph:
    """Read a cfg, or take its sections. Only the header of `weights` is looked at, to choose the dialect.

    `size` is (width, height).
    """
    sections = cfg if isinstance(cfg, list) else read_sections(cfg)
    _check_vocabulary(sections)
    if size:
        sections = [sections[0].with_keys(width=size[0], height=size[1]), *sections[1:]]
    try:
        graph = _build(sections, PJREDDIE)  # a first reading, since the choice of dialect needs the layers
    except SizeError as error:
        raise DarknetError(f"{error} {size_advice(sections)}") from None
    chosen, evidence, reason = choose_dialect(graph.net, graph.layers, weights, dialect)
    if cpu_parity:
        chosen = chosen.with_cpu_parity()
    if chosen != graph.dialect:
        graph = _build(sections, chosen)
    warn_of(oddity for layer in graph.layers for oddity in layer.oddities())
    return replace(graph, dialect_evidence=evidence, dialect_reason=reason)


def _check_vocabulary(sections: list[Section]) -> None:
    """Before any shape is worked out, since a misspelt key is the likely cause of a later error."""
    first, *rest = sections
    if first.name not in Net.section_names:
        raise DarknetError(f"{first.place()}: a cfg starts with [net], not {quoted(first.name)}. Put [net] first.")
    if not rest:
        raise DarknetError(f"{first.place()}: there are no layers after [net]. Check that the file is complete.")
    warn_of(chain(Net.unknown_keys(first), *[spec_for(section).unknown_keys(section) for section in rest]))


def _build(sections: list[Section], dialect: Dialect) -> Graph:
    first, *rest = sections
    net = Net.read(first, dialect)
    shapes = {IMAGE: Shape(net.channels, net.height, net.width)}
    if shapes[IMAGE].size > MAX_INT:
        raise DarknetError(f"{first.place('width')}: the input may have at most {MAX_INT:,} values. Make it smaller.")
    layers: list[Layer] = []
    weight_floats = 0
    for index, section in enumerate(rest):
        layer = spec_for(section).read(section, dialect, index=index, shapes=shapes, layers_so_far=layers)
        place_layer(layer, shapes, weight_floats)
        weight_floats += layer.weight_floats
        layers.append(layer)
    return Graph(net, tuple(layers))


def place_layer(layer: Layer, shapes: dict[int, Shape], floats_before: int) -> None:
    """Work out the layer's shape, add it to `shapes`, and check it against the limits."""
    shapes[layer.index] = layer.infer_shape()
    if not isinstance(layer, Cost) and any(
        s != IMAGE and isinstance(layer.layers_so_far[s], Cost) for s in layer.sources
    ):
        raise layer.problem("it reads a [cost], which gives no output. Route from an earlier layer.")
    if min(layer.shape) < 1:
        raise layer.problem(f"its {layer.input} input is smaller than its window.", "size", SizeError)
    weight_floats = floats_before + layer.weight_floats
    if max(layer.shape.size, weight_floats) > MAX_INT:
        raise layer.problem(
            f"it has {layer.shape.size:,} outputs and brings the weights to {weight_floats:,}; "
            f"the limit for each is {MAX_INT:,}. Make the layer or the input smaller."
        )


def size_advice(sections: list[Section]) -> str:
    """A sentence that names the nearest input sizes with which the layers fit together."""
    net = Net.read(sections[0], PJREDDIE)
    for step in (32, 64, 128, 256):
        below = (net.width // step * step, net.height // step * step)
        above = (-(-net.width // step) * step, -(-net.height // step) * step)
        fitting = []
        for width, height in dict.fromkeys((below, above)):
            with suppress(DarknetError):
                _build([sections[0].with_keys(width=width, height=height), *sections[1:]], PJREDDIE)
                fitting.append(f"{width}x{height}")
        if fitting:
            return f"Change the input's width and height from {net.width}x{net.height} to {' or '.join(fitting)}."
    return "Check the layer numbers, strides and sizes that lead here."
