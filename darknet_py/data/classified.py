"""A classifier's list of images, with the classes that their paths name."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from ..cfg.graph import Graph
from ..cfg.layers.softmax import NO_TRUTH, Softmax
from ..cfg.tree import Tree, read_tree
from ..errors import DarknetError, OnError, counted, fail, quoted, warn
from ..io.names import choose_names
from ..utils.arrays import Floats
from .datafile import DataFile
from .dataset import listed_images
from .path_labels import all_classes_each, one_class_each


@dataclass(frozen=True)
class ClassifiedImages:
    path: str
    images: list[str]
    classes: list[tuple[int, ...]]  # each image's; one, unless the net allows any number
    class_labels: tuple[str, ...]
    tree: Tree | None

    def __len__(self) -> int:
        return len(self.images)

    def labels(self, index: int) -> Floats:
        return np.array(self.classes[index], np.float32)

    def counts(self) -> NDArray[np.int64]:
        """The images of each class."""
        return np.bincount(np.fromiter(chain.from_iterable(self.classes), np.int64), minlength=len(self.class_labels))

    def truth(self, labels: Floats, smoothing: float = 0) -> Floats:
        """What the net should give for an image with these `labels`."""
        count, classes = len(self.class_labels), labels.astype(np.int64)
        truth = np.full(count, NO_TRUTH if self.tree else smoothing / max(1, count - 1), np.float32)
        if self.tree:  # only the choices on the way down to the class are taught
            classes = np.array([node for label in classes for node in self.tree.lineage(label)], np.int64)
            groups = self.tree.groups
            for node in classes:
                truth[bisect_left(groups, groups[node]) : bisect_right(groups, groups[node])] = 0
        truth[classes] = 1 - smoothing
        return truth

    @property
    def summary(self) -> str:
        present = np.count_nonzero(self.counts())
        return f"{self.path}: {counted(len(self), 'image')} in {present:,} of {len(self.class_labels):,} classes"


def read_classified(data: DataFile, which: str, graph: Graph, on_error: OnError = fail) -> ClassifiedImages:
    """`which` is "train" or "valid". An image whose class is not clear goes to `on_error`, and is left out."""
    labels = read_class_labels(data, graph)
    is_training, tree = which == "train", graph.tree
    if is_training and data.tree and (not tree or read_tree(data.section, len(labels)).parents != tree.parents):
        raise DarknetError(
            f"{data.section.place('tree')}: this is not the tree of {graph.path}. Name it in the [softmax] too."
        )
    path = data.find(which)
    images = listed_images(path, on_error)
    output = graph.output_layer
    if isinstance(output, Softmax) and len(labels) > 1:
        classes = _one_from_each_group(path, images, labels, 1 if tree else output.groups, tree, on_error)
    else:
        classes = dict(enumerate(all_classes_each(images, labels)))
    dataset = ClassifiedImages(path, [images[index] for index in classes], [*classes.values()], labels, tree)
    if is_training and len(dataset) == len(images):
        _check_variety(dataset, on_error)
    return dataset


def read_class_labels(data: DataFile, graph: Graph) -> tuple[str, ...]:
    """The text that marks each class in a path."""
    outputs = graph.output_layer.shape.size
    if data.classes and data.classes != outputs:
        last = next((layer for layer in reversed(graph.layers) if layer.arrays), graph.output_layer)
        raise DarknetError(
            f"{data.section.place('classes')}: classes={data.classes}, but the net has {outputs:,} outputs. "
            f"Make them equal: see filters= or output= in the section at {last.section.place()}."
        )
    if not (data.labels or data.names_file):
        raise DarknetError(
            f"{data.section.path}: there is no labels= line. Add one that names a file with a line for each class: "
            "the word that stands in the paths of that class's images."
        )
    file = data.find("labels" if data.labels else "names")
    labels, _ = choose_names(file, outputs, graph.path, graph.path, is_classifier=True)
    label, times = Counter(labels).most_common(1)[0]
    if times > 1:
        line = labels.index(label, labels.index(label) + 1) + 1
        raise DarknetError(f"{file}:{line}: {quoted(label)} is also an earlier class. Give each a label of its own.")
    return labels


def printed_names(data: DataFile) -> str | None:
    """The file that names the classes in results."""
    return data.find("names") if data.names_file else data.find("labels") if data.labels else None


def validation_leaves(data: DataFile) -> str | bool:
    """Classifier's `leaves`. With a tree, both Darknets validate on the listed classes, or else on all leaves."""
    return data.find("leaves") if data.leaves else True


def _one_from_each_group(
    path: str, images: list[str], labels: Sequence[str], groups: int, tree: Tree | None, on_error: OnError
) -> dict[int, tuple[int, ...]]:
    """By each image's index."""
    classes: dict[int, tuple[int, ...]] = dict.fromkeys(range(len(images)), ())
    size = len(labels) // groups
    for start in range(0, len(labels), size):
        choices = labels[start : start + size]
        found = one_class_each(images, choices, tree.parents if tree else ())
        unclear = sum(len(named) != 1 for named in found)
        others = f" In all, {unclear:,} paths in this list are unclear." if unclear > 1 else ""
        for index, named in enumerate(found):
            if len(named) != 1:
                on_error(DarknetError(f"{path}: {images[index]} {_doubt(named, choices)}{others}"))
                classes.pop(index, None)
            elif index in classes:
                classes[index] += (start + named[0],)
    return classes


def _doubt(named: tuple[int, ...], labels: Sequence[str]) -> str:
    remedy = "Put it in a folder that is named after its class."
    if named:
        return f"could be {' or '.join(quoted(labels[index]) for index in named[:3])}. {remedy}"
    return f"has no class in its path, such as {' or '.join(map(quoted, labels[:2]))}. {remedy}"


def _check_variety(dataset: ClassifiedImages, on_error: OnError) -> None:
    if len(dataset) > 1 and len(set(dataset.classes)) == 1:
        same = " and ".join(quoted(dataset.class_labels[index]) for index in dataset.classes[0]) or "no class"
        on_error(
            DarknetError(
                f"{dataset.path}: every path names {same}, so there is nothing to tell apart. "
                "Put each image in a folder that is named after its class."
            )
        )
    elif not dataset.tree and len(absent := np.flatnonzero(dataset.counts() == 0)):
        label = quoted(dataset.class_labels[absent[0]])
        warn(f"{dataset.path}: there is no image for {len(absent):,} of the classes, such as {label}.")
