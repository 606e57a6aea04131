"""A sheet of training samples, made by the trainer's own augmentation. The only check that needs torch."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from PIL import Image

from ..augment.classifier_rendering import render_crops
from ..augment.classifier_sampling import Cropper
from ..augment.detector_rendering import render
from ..augment.detector_sampling import Augmenter
from ..cfg.graph import Graph
from ..data.cache import ImageCache
from ..data.classified import ClassifiedImages
from ..data.dataset import Dataset
from ..io.images import to_pixels
from ..ops.boxes import to_corners
from ..results.drawing import draw_boxes
from ..utils.arrays import Floats

_ACROSS = 4
_SIDE = 416  # of a sample's longer edge on the sheet
_GAP = 4


def draw_sheet(graph: Graph, dataset: Dataset | ClassifiedImages, names: Sequence[str], seed: int) -> Image.Image:
    zoom = _SIDE / max(graph.net.width, graph.net.height)
    size = max(1, round(graph.net.width * zoom)), max(1, round(graph.net.height * zoom))
    sheet = Image.new("RGB", (_ACROSS * (size[0] + _GAP) - _GAP, _ACROSS * (size[1] + _GAP) - _GAP), "white")
    for place, (image, truths) in enumerate(_samples(graph, dataset, np.random.default_rng(seed))):
        pixels = image.permute(1, 2, 0).mul(255).round().byte().numpy()
        cell = Image.fromarray(to_pixels(pixels, 3)).resize(size)
        corners = to_corners(torch.from_numpy(truths[:, 1:])) * torch.tensor(size * 2)
        classes = truths[:, 0].astype(int).tolist()
        draw_boxes(cell, corners.tolist(), [names[index] for index in classes], classes)
        row, column = divmod(place, _ACROSS)
        sheet.paste(cell, (column * (size[0] + _GAP), row * (size[1] + _GAP)))
    return sheet


def _samples(
    graph: Graph, dataset: Dataset | ClassifiedImages, random: np.random.Generator
) -> Iterator[tuple[torch.Tensor, Floats]]:
    """Images with rows of class, cx, cy, w, h. A classifier's class has the whole image as its box."""
    size, channels, cpu = (graph.net.width, graph.net.height), graph.input.channels, torch.device("cpu")
    cache = ImageCache(dataset, channels, 0)
    for _ in range(_ACROSS**2):
        if isinstance(dataset, Dataset):
            sample = Augmenter(graph, cache).sample(size, random)
            yield render([sample], channels, graph.dialect.crops_to_augment, cpu)[0][0], sample.truths
        else:
            images, truths = render_crops([Cropper(graph, cache).sample(size, random)], channels, cpu)
            rows = [[index, 0.5, 0.5, 1, 1] for index in (truths[0] > 0.1).flatten().nonzero().flatten().tolist()]
            yield images[0], np.array(rows, np.float32).reshape(-1, 5)
