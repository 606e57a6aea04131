"""Images in, classes out."""

import copy
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self, overload

import numpy as np
import torch
from numpy.typing import NDArray

from ..cfg.graph import Graph, read_graph
from ..errors import DarknetError
from ..export.calibration import CalibrationImages
from ..io.images import ImageLike
from ..io.names import choose_names, read_names
from ..nn.network import Network
from ..nn.tree import ClassTree
from ..ops.resize import FITS, usual_fit
from ..results.classification import Classification
from ..utils.arrays import Pixels
from ..utils.files import StrPath
from ..weights import Weights, read_valid_weights
from .predictor import Predictor

Names = StrPath | Sequence[str]


class Classifier(Predictor[Classification]):
    """Tells what images show with a Darknet classifier, on the tuned path. Threads may share one.

    `names`, `dialect`, `device`, `precision`, `calibration` and `size` are as for Detector.
    Each result has the `top` likeliest classes.
    `fit` is "letterbox" (pjreddie's default), "crop" (AlexeyAB's) or "stretch". With a class tree, `leaves`
    says which classes are ranked: True for its leaves (pjreddie's default), False for all (AlexeyAB's), or a file or
    list of them, as the tree spells them.
    """

    def __init__(
        self,
        cfg: StrPath,
        weights: StrPath,
        *,
        names: Names | None = None,
        dialect: str | None = None,
        device: str | torch.device | None = None,
        precision: str | None = None,
        calibration: CalibrationImages | None = None,
        size: tuple[int, int] | None = None,
        top: int = 5,
        fit: str | None = None,
        leaves: Names | bool | None = None,
        cpu_parity: bool = False,
    ) -> None:
        graph = read_graph(cfg, weights, dialect=dialect, size=size, cpu_parity=cpu_parity)
        require_classifier(graph)
        arrays = read_valid_weights(weights, graph)
        outputs = graph.output_layer.shape.size
        self.names, self.names_origin = choose_names(names, outputs, cfg, weights, is_classifier=True)
        self._prepare(graph, arrays, device, precision, top, fit, leaves, calibration=calibration)

    @classmethod
    def from_network(
        cls,
        network: Network,
        *,
        precision: str | None = None,
        top: int = 5,
        fit: str | None = None,
        leaves: Names | bool | None = None,
    ) -> Self:
        """A classifier with a network's present weights, on its device. Classes are named by number."""
        classifier, graph = cls.__new__(cls), network.graph
        require_classifier(graph)
        classifier.names, classifier.names_origin = tuple(map(str, range(graph.output_layer.shape.size))), "numbers"
        device = next(network.parameters()).device
        classifier._prepare(
            graph, copy.deepcopy(network.weights()), device, precision, top, fit, leaves, keep_on_disk=False
        )
        return classifier

    def _prepare(
        self,
        graph: Graph,
        arrays: Weights,
        device: str | torch.device | None,
        precision: str | None,
        top: int,
        fit: str | None,
        leaves: Names | bool | None,
        **options: Any,
    ) -> None:
        self.top, self.fit = _positive(top), fit or usual_fit(graph)
        if self.fit not in FITS:
            raise DarknetError(f"There is no fit {fit!r}. Choose from {', '.join(FITS)}.")
        self._choices = ranked_classes(graph, leaves)
        super().__init__(graph, arrays, device, precision, fit=self.fit, **options)
        self._tree = ClassTree(graph.tree).to(self.device) if graph.tree else None

    @overload
    def __call__(self, images: ImageLike, top: int | None = None) -> Classification: ...
    @overload
    def __call__(
        self, images: list[ImageLike] | tuple[ImageLike, ...], top: int | None = None
    ) -> list[Classification]: ...

    def __call__(
        self, images: ImageLike | list[ImageLike] | tuple[ImageLike, ...], top: int | None = None
    ) -> Classification | list[Classification]:
        """Classify a path, a PIL image or an H×W×C uint8 RGB array. A list gives a list."""
        if isinstance(images, list | tuple):
            return list(self.stream(images, top))
        return self.predict([self.read(images)], top)[0]

    def stream(self, images: Iterable[ImageLike], top: int | None = None) -> Iterator[Classification]:
        """Classify any number of images, in order: decoded ahead, in batches, in constant memory."""
        return self._stream(images, lambda batch: self.predict(batch, top))

    def predict(self, batch: list[Pixels], top: int | None = None) -> list[Classification]:
        top = self.top if top is None else _positive(top)
        with self.runner.inference():
            images, _ = self._to_batch(batch)
            scores = self.runner(images)[0].float().flatten(1)
            if self._tree:
                scores = self._tree.absolute(scores)
        probabilities = scores.cpu().numpy().copy()
        ranked = self._choices[(-probabilities[:, self._choices]).argsort(kind="stable")[:, :top]]
        return [Classification(ids, row[ids], row, self.names) for ids, row in zip(ranked, probabilities, strict=True)]


def require_classifier(graph: Graph) -> None:
    if not graph.is_classifier:
        raise graph.heads[0].problem(
            "this cfg is a detector's. Use `detect` and `map` for it, or darknet_py.Detector in Python."
        )


def ranked_classes(graph: Graph, leaves: Names | bool | None) -> NDArray[np.int64]:
    tree = graph.tree
    leaves = graph.dialect.predicts_only_leaves if leaves is None else leaves
    if isinstance(leaves, bool):
        return np.flatnonzero(tree.leaves) if tree and leaves else np.arange(graph.output_layer.shape.size)
    origin, wanted = (
        (leaves, set(read_names(leaves))) if isinstance(leaves, str | os.PathLike) else ("leaves", set(leaves))
    )
    if not tree:
        raise DarknetError(f"{origin}: leaves choose among a tree's classes, but {graph.path} has no tree=. Drop them.")
    choices = np.flatnonzero([name in wanted for name in tree.names])
    if not len(choices):
        raise DarknetError(
            f"{origin}: none of these is in the tree. Spell them as it does, such as {tree.names[-1]!r}."
        )
    return choices


def _positive(top: int) -> int:
    if top < 1:
        raise DarknetError(f"top is {top}. Give the number of classes to report, such as 5.")
    return top
