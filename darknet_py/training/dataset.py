"""The training images of a .data file."""

from ..cfg.graph import Graph
from ..data.classified import ClassifiedImages, read_classified
from ..data.datafile import DataFile
from ..data.dataset import Dataset, read_dataset


def read_training_images(data: DataFile, graph: Graph) -> Dataset | ClassifiedImages:
    if graph.is_classifier:
        return read_classified(data, "train", graph)
    data.require_classes(graph)
    return read_dataset(data.find("train"), graph.label_classes, graph.dialect)
