"""Darknet's augmented training images as a PyTorch data set, for a training loop of your own."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..augment.classifier_rendering import render_crops
from ..augment.classifier_sampling import Cropper
from ..augment.detector_rendering import render
from ..augment.detector_sampling import Augmenter
from ..cfg.graph import Graph, read_graph
from ..data.cache import ImageCache
from ..data.classified import ClassifiedImages, read_classified
from ..data.datafile import ClassChoice, DataFile, read_data_file
from ..data.dataset import Dataset
from ..errors import DarknetError
from ..nn.network import Network
from ..utils.files import StrPath


class TrainingSet(torch.utils.data.Dataset[tuple[Tensor, Tensor]]):
    """The `train` images of a .data file, augmented as the net's cfg asks.

    >>> for images, truths in DataLoader(TrainingSet("obj.data", net), batch_size=16, shuffle=True, num_workers=4):
    ...     criterion(images, truths).backward()

    An item is an image, (C, H, W) in 0..1, and its truths as `DarknetLoss` takes them. Every access draws a new
    augmentation from torch's random numbers, so `torch.manual_seed` repeats an epoch.
    """

    def __init__(
        self,
        data: StrPath,
        net: Network | StrPath,
        *,
        cache: int = 0,
        only_classes: ClassChoice | None = None,
    ) -> None:
        """`net` is a network or its cfg. `cache` is the megabytes of decoded images that each worker may keep."""
        self._graph = graph = net.graph if isinstance(net, Network) else read_graph(net)
        self._dataset = read_training_images(read_data_file(data, only_classes), graph)
        images = ImageCache(self._dataset, graph.input.channels, cache << 20)
        self._augmenter = Cropper(graph, images) if graph.is_classifier else Augmenter(graph, images)

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        index = range(len(self))[index]
        graph, augmenter, cpu = self._graph, self._augmenter, torch.device("cpu")
        size, random = (graph.net.width, graph.net.height), np.random.default_rng(int(torch.randint(2**62, ())))
        if isinstance(augmenter, Cropper):
            images, truths = render_crops([augmenter.sample(size, random, index)], graph.input.channels, cpu)
            return images[0], truths[0]
        sample = augmenter.sample(size, random, index)
        images, _ = render([sample], graph.input.channels, graph.dialect.crops_to_augment, cpu)
        # Rows of zeros give every item one shape, which the default collate function needs.
        return images[0], F.pad(torch.from_numpy(sample.truths), (0, 0, 0, augmenter.most_boxes - len(sample.truths)))


def read_training_images(data: DataFile, graph: Graph) -> Dataset | ClassifiedImages:
    if graph.is_classifier:
        if data.only_classes:
            raise DarknetError(f"--only-classes is for detectors, but {graph.path} is a classifier. Shorten its lists.")
        return read_classified(data, "train", graph)
    return data.dataset("train", graph)
