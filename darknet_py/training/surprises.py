"""Keys that do just what they do in Darknet, where that is unlikely to be what the user expects."""

from collections.abc import Iterator

from ..cfg.graph import Graph
from ..cfg.layers.base import Layer
from .schedule import ClassifierSizes, Sizes


def surprises(graph: Graph, sizes: Sizes | ClassifierSizes, is_size_given: bool) -> Iterator[str]:
    options = graph.training
    if is_size_given and sizes.smallest != sizes.largest:
        section = graph.heads[-1].section if graph.heads else options.section
        smallest, largest = ("x".join(map(str, size)) for size in (sizes.smallest, sizes.largest))
        yield (
            f"{section.place('random')}: random={section.options['random'].value} overrides --size, so training "
            f"takes sizes from {smallest} to {largest}. Write random=0 to train at the size that you gave."
        )
    # Every update is divided by loss_scale, but only these layers multiply their delta by it. Adam undoes even that.
    others = [f"[{layer.kind}]" for layer in graph.loss_layers if not _is_scaled(layer, graph)]
    if options.loss_scale != 1 and (options.adam or others):
        yield (
            f"{options.section.place('loss_scale')}: with {'Adam' if options.adam else others[0]}, Darknet learns "
            f"{options.loss_scale:g} times more slowly under this loss_scale, and so does this run. "
            "Remove it unless that is meant."
        )


def _is_scaled(layer: Layer, graph: Graph) -> bool:
    return layer.kind in ("yolo", "softmax") or graph.layers[layer.index - 1].kind == "softmax"
