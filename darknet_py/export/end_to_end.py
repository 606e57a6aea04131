"""A file that does the whole job: from an image's bytes to boxes in its pixels, or to its classes.

Each part is traced from the functions that Detector and Classifier call.
"""

from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ..cfg.graph import Graph
from ..nn.layers.heads import OBJECTNESS, Head
from ..nn.network import Network, module_for
from ..nn.tree import ClassTree
from ..ops.boxes import to_corners
from ..ops.fit import LETTERBOX, LETTERBOX_GREY, Span, spans, taps_at, to_image
from ..ops.resample import bilinear
from ..ops.resize import to_batch
from .checking import require_equal, run
from .joining import join, set_shapes, set_values, shape_of, written
from .settings import Settings, ranked_classes
from .suppression import require_suppressed, suppression
from .tracing import trace_function

_SHAPE = "shape (uint8[H,W,C] image) => (int64[3] image_shape) { image_shape = Shape(image) }"


class Scoring(nn.Module):
    """A detector, from its input to every box and its scores. As in Darknet, the objectness must pass the threshold."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.heads = nn.ModuleList(module_for(spec, {}) for spec in network.graph.heads)  # ours, as we set hier_thresh

    def forward(self, images: Tensor, threshold: Any, hier_thresh: Any = None) -> tuple[Tensor, Tensor]:
        outputs, boxes, scores = self.network.layer_outputs(images), [], []
        for head in cast(list[Head[Any]], self.heads):
            head.hier_thresh = hier_thresh
            rows = head.rows(outputs[head.spec.sources[0]])  # (N, cell y, cell x, box, entry)
            activated, passes = head.activate(rows), head.promising(rows[..., OBJECTNESS, None], threshold)
            boxes.append(head.all_boxes(activated, self.network.graph.input[1:]).flatten(1, 3))  # (N, M, 4)
            scores.append((head.scores(activated) * passes).flatten(1, 3))  # (N, M, classes)
        return torch.cat(boxes, 1), torch.cat(scores, 1)


def end_to_end_detector(network: Any, graph: Graph, settings: Settings) -> Any:
    """`network` is a traced `Scoring`. The thresholds become inputs that a caller may leave out."""
    before = [_fitting(graph, settings.fit), network, _placing(shape_of(network, "input_boxes")[0])]
    model = join([*before, suppression(network, graph, "rows"), _in_pixels()], ["detections"])
    set_values(model, settings.thresholds(), can_change=True)
    set_shapes(model, {"image": ["height", "width", graph.input.channels], "detections": ["detections", 6]})
    *_, rows, boxes, scores = _run_checking_the_fit(model, graph, settings.fit, ["rows", "boxes", "scores"])
    require_suppressed(rows, boxes, scores, graph, settings)
    return model


def end_to_end_classifier(network: Any, graph: Graph, settings: Settings) -> Any:
    choices = ranked_classes(graph)
    model = join([_fitting(graph, settings.fit), network, _ranking(graph, choices)], ["classes", "probabilities"])
    shapes = {"classes": [len(choices)], "probabilities": [graph.output_layer.shape.size]}
    set_shapes(model, {"image": ["height", "width", graph.input.channels], **shapes})
    _run_checking_the_fit(model, graph, settings.fit, [])
    return model


def _run_checking_the_fit(model: Any, graph: Graph, fit: str, inner: list[str]) -> list[Any]:
    image = np.random.default_rng(0).integers(0, 256, (333, 500, graph.input.channels), np.uint8)
    *results, images = run(model, {"image": image}, [*inner, "images"])
    require_equal(graph, [images], [to_batch([image], graph, fit=fit)[0]])
    return results


def _fitting(graph: Graph, fit: str) -> Any:
    """A model from `image` to `images`, the network's input, and `magnification`."""
    net = graph.input

    def places(span: Span) -> Any:
        return torch.arange(span.side) - span.margin  # where each pixel of the input lies in the scaled image

    def is_inside(span: Span) -> Any:
        return (places(span) >= 0) & (places(span) < span.scaled)

    def fitted(image: Tensor, image_shape: Tensor) -> tuple[Tensor, Tensor]:
        across, down = spans(image_shape[1:2], image_shape[:1], net, fit, graph.dialect.scales_before_cropping)
        row_taps = taps_at(places(down), down, torch.arange(1), exact=True)
        column_taps = taps_at(places(across), across, torch.arange(net.channels), exact=True)
        rows = image.index_select(0, row_taps.neighbours.reshape(-1)).reshape(2, net.height, -1)  # (2, H, width × C)
        values = bilinear(rows, row_taps.shares, column_taps).reshape(1, net.height, net.width, net.channels)
        images = values.permute(0, 3, 1, 2)  # (1, C, H, W)
        if fit == LETTERBOX:
            images = torch.where(is_inside(down)[:, None] & is_inside(across), images, LETTERBOX_GREY)
        return images, torch.cat([span.side / span.scaled.float() for span in (across, down)])

    image = torch.zeros(5, 7, net.channels, dtype=torch.uint8)
    examples, outputs = {"image": image, "image_shape": torch.tensor(image.shape)}, ["images", "magnification"]
    traced = trace_function(fitted, examples, outputs, {"image": ["height", "width"]})
    return join([written(_SHAPE), traced], [*outputs, "image_shape"])


def _placing(boxes: int) -> Any:
    """A model from `input_boxes` to `boxes`, which are relative to the image. Darknet does this before NMS."""
    examples = {"input_boxes": torch.ones(1, boxes, 4), "magnification": torch.ones(2)}
    return trace_function(lambda boxes, factors: to_image(boxes[0], factors)[None], examples, ["boxes"], {})


def _in_pixels() -> Any:
    """A model from NMS's `rows` to `detections`: left, top, right, bottom, score, class."""

    def detections(rows: Tensor, image_shape: Tensor) -> Tensor:
        size = image_shape.index_select(0, torch.tensor([1, 0, 1, 0])).float()
        return torch.cat([to_corners(rows[:, 3:]) * size, rows[:, 2:3], rows[:, 1:2]], 1)

    examples = {"rows": torch.ones(3, 7), "image_shape": torch.tensor([5, 7, 3])}
    return trace_function(detections, examples, ["detections"], {"rows": ["count"]})


def _ranking(graph: Graph, choices: NDArray[np.int64]) -> Any:
    """From a classifier's `output` to `classes`, the `choices` best first, and every class's `probabilities`."""
    tree, indices = ClassTree(graph.tree) if graph.tree else None, torch.from_numpy(choices)

    def ranked(output: Tensor) -> tuple[Tensor, Tensor]:
        probabilities = tree.absolute(output.reshape(-1)) if tree else output.reshape(-1)
        order = probabilities.index_select(0, indices).sort(descending=True).indices
        return indices.index_select(0, order), probabilities

    examples = {"output": torch.ones(1, *graph.output_layer.shape)}
    return trace_function(ranked, examples, ["classes", "probabilities"], {})
