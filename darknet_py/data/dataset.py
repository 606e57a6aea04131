"""A list of images with all their labels, checked."""

import os
from array import array
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..cfg.dialects import Dialect
from ..errors import DarknetError, OnError, counted, fail, warn
from ..io.inputs import list_entries, nothing_found
from ..utils.arrays import Floats
from .labels import label_candidates, read_labels


@dataclass(frozen=True)
class Dataset:
    path: str
    images: list[str]
    rows: Floats  # class, cx, cy, w, h, for all images
    starts: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.images)

    def labels(self, index: int) -> Floats:
        return self.rows[self.starts[index] : self.starts[index + 1]]

    def counts(self, classes: int) -> NDArray[np.int64]:
        """The boxes of each class."""
        return np.bincount(self.rows[:, 0].astype(np.int64), minlength=classes)[:classes]

    @property
    def summary(self) -> str:
        negatives = int((np.diff(self.starts) == 0).sum())
        return (
            f"{self.path}: {counted(len(self), 'image')}, {counted(len(self.rows), 'box', 'boxes')}, "
            f"{counted(negatives, 'image')} without objects"
        )


def read_dataset(path: str, classes: int | None, dialect: Dialect, on_error: OnError = fail) -> Dataset:
    return with_labels(path, listed_images(path, on_error), classes, dialect, on_error)


def listed_images(path: str, on_error: OnError = fail) -> list[str]:
    """The images of a list, all of which must exist."""
    entries = list(list_entries(path))
    if not entries:
        raise DarknetError(f"{path}: the list is empty. Write one image's path on each line.")
    images = [found for _, _, found in entries if found]
    if not images:
        raise nothing_found(path, entries[0][1])
    missing = len(entries) - len(images)
    others = f", like {counted(missing - 1, 'other')} in this list" if missing > 1 else ""
    for number, written, found in entries:
        if not found:
            on_error(DarknetError(f"{path}:{number}: {written[:200]!r} does not exist{others}. Correct or remove it."))
    return images


def with_labels(
    path: str, images: list[str], classes: int | None, dialect: Dialect, on_error: OnError = fail
) -> Dataset:
    """`path` is where the images are from."""
    values, starts = array("f"), [0]
    unlabelled, sizeless = [], []
    for image in images:
        if label := next(filter(os.path.isfile, label_candidates(image, dialect.labels_beside_first)), None):
            try:
                rows = read_labels(label, classes, on_error)
            except DarknetError as error:
                on_error(error)
                rows = []
            for row in rows:
                if row[3] and row[4]:
                    values.extend(row)
                else:
                    sizeless.append(label)
        else:
            unlabelled.append(image)
        starts.append(len(values) // 5)
    if len(unlabelled) == len(images):
        on_error(_no_labels(path, images[0]))
    elif unlabelled:
        warn(f"{path}: {counted(len(unlabelled), 'image')} without a label file, such as {unlabelled[0]}: no objects.")
    if sizeless:
        warn(f"{path}: {len(sizeless):,} boxes have no width or height and are skipped, such as in {sizeless[0]}.")
    return Dataset(path, images, np.array(values, np.float32).reshape(-1, 5), np.array(starts))


def _no_labels(path: str, image: str) -> DarknetError:
    candidates = list(label_candidates(image, beside_first=True))
    usual = [name for name in candidates if os.path.basename(name) == os.path.basename(candidates[0])]
    foreign = (name.removesuffix(".txt") + suffix for name in usual for suffix in (".xml", ".json"))
    cause = "".join(f" {name} is another format: convert it." for name in filter(os.path.isfile, foreign))
    return DarknetError(f"{path}: no image has a label file. For {image}, write {' or '.join(usual)}.{cause}")
