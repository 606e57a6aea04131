"""A classifier's top-1 and top-k accuracy."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from ..data.classified import ClassifiedImages
from ..errors import DarknetError, OnError
from ..inference.classifier import Classifier

NO_CLASS = -1


@dataclass(frozen=True)
class Accuracy:
    """For each image."""

    truths: NDArray[np.int64]  # its first class
    guesses: NDArray[np.int64]
    places: NDArray[np.float64]  # of its best-placed class, from 1; infinite if none is in the top

    def within(self, top: int) -> float:
        return float((self.places <= top).mean())

    @property
    def unreadable(self) -> int:
        return int((self.guesses == NO_CLASS).sum())

    def by_class(self) -> Iterator[tuple[int, "Accuracy"]]:
        order = self.truths.argsort()
        classes, starts = np.unique(self.truths[order], return_index=True)
        for class_id, rows in zip(classes.tolist(), np.split(order, starts[1:]), strict=True):
            if class_id != NO_CLASS:
                yield class_id, Accuracy(self.truths[rows], self.guesses[rows], self.places[rows])

    def commonest_mistake(self) -> tuple[int, int] | None:
        """The class guessed instead, and how often."""
        wrong = np.bincount(self.guesses[(self.places > 1) & (self.guesses != NO_CLASS)])
        return (int(wrong.argmax()), int(wrong.max())) if len(wrong) else None


def measure_accuracy(classifier: Classifier, dataset: ClassifiedImages, on_error: OnError) -> Accuracy:
    """An unreadable image counts as missed."""
    guesses, places = np.full(len(dataset), NO_CLASS), np.full(len(dataset), np.inf)
    results = classifier.stream_files(dataset.images, on_error)
    for index, _, result in tqdm(results, "accuracy", len(dataset), unit=" images", leave=False, disable=None):
        ranked = result.class_id.tolist()
        guesses[index] = ranked[0]
        places[index] = next(
            (place for place, guess in enumerate(ranked, 1) if guess in dataset.classes[index]), np.inf
        )
    if (guesses == NO_CLASS).all():
        raise DarknetError(f"{dataset.path}: none of its images can be read. Check them.")
    return Accuracy(np.array([min(classes, default=NO_CLASS) for classes in dataset.classes]), guesses, places)
