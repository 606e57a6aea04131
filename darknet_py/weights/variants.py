"""The nets that differ from a cfg's in the usual ways, and so might have written a file of another length."""

from dataclasses import dataclass, replace
from functools import cached_property

from ..cfg.graph import Graph
from ..cfg.layers.base import IMAGE, Array, Layer, Weighted, batch_norm_arrays
from ..cfg.layers.convolution import Convolutional

_BATCH_NORM = {array.name for array in batch_norm_arrays(1)}


@dataclass(frozen=True)
class Variant:
    graph: Graph
    classes: int
    channels: int  # of the image
    lacks_dontload: bool = False  # its file leaves out what the cfg marks with dontload or dontloadscales

    @classmethod
    def unchanged(cls, graph: Graph) -> "Variant":
        return cls(graph, _class_count(graph), graph.input.channels)

    @property
    def has_other_classes(self) -> bool:
        return self.classes != _class_count(self.graph)

    @property
    def has_other_channels(self) -> bool:
        return self.channels != self.graph.input.channels

    @cached_property
    def class_layers(self) -> dict[Layer, int]:
        """The layers whose size depends on the number of classes, each with the floats that one class takes."""
        graph = self.graph
        if graph.is_classifier:
            last = next((layer for layer in reversed(graph.layers) if isinstance(layer, Weighted)), None)
            fits = last and last.shape.channels == _class_count(graph)
            return {last: last.weight_floats // _class_count(graph)} if last and fits else {}
        return {
            layer: head.outputs_per_class * layer.weight_floats // layer.shape.channels
            for head in graph.heads
            if isinstance(layer := graph.layers[head.index - 1], Weighted) and layer.arrays
        }

    @cached_property
    def image_layer(self) -> Layer | None:
        """The convolution that reads the image, whose size depends on the channels."""
        first = self.graph.layers[0]
        is_plain = isinstance(first, Convolutional) and first.groups == 1 and first.sources == (IMAGE,)
        return first if is_plain else None

    def stored_arrays(self, layer: Layer) -> tuple[Array, ...]:
        """What this variant's file holds for a layer of the cfg."""
        arrays = loaded_arrays(layer) if self.lacks_dontload else layer.arrays
        if arrays and self.has_other_classes and layer in self.class_layers:
            more = (self.classes - _class_count(self.graph)) * self.class_layers[layer]
            return (Array("of other classes", (sum(array.size for array in arrays) + more,)),)
        if arrays and self.has_other_channels and layer is self.image_layer:
            filters, _, *window = arrays[-1].shape
            return (*arrays[:-1], arrays[-1]._replace(shape=(filters, self.channels, *window)))
        return arrays

    def floats_up_to(self, last: Layer) -> int:
        return sum(array.size for layer in self.graph.layers[: last.index + 1] for array in self.stored_arrays(layer))

    def with_classes_for(self, floats: int, last: Layer) -> "Variant | None":
        """With the number of classes, if any, for which the layers up to `last` have exactly this many floats."""
        per_class = sum(step for layer, step in self.class_layers.items() if layer.index <= last.index)
        more, remainder = divmod(floats - self.floats_up_to(last), per_class)
        return replace(self, classes=self.classes + more) if not remainder and self.classes + more > 0 else None


def loaded_arrays(layer: Layer) -> tuple[Array, ...]:
    """The arrays that training takes from its starting weights."""
    keys = layer.section.options
    if "dontload" in keys and layer.train_options.dontload:
        return ()
    if "dontloadscales" in keys and layer.train_options.dontloadscales and isinstance(layer, Weighted):
        return tuple(array for array in layer.arrays if array.name not in _BATCH_NORM)
    return layer.arrays


def _class_count(graph: Graph) -> int:
    return graph.heads[0].classes if graph.heads else graph.output_layer.shape.size
