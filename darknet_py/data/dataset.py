"""A list of pictures with all their labels, checked."""

import os
from array import array
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from ..cfg.dialects import Dialect
from ..errors import DarknetError, warn
from ..inputs import read_list
from ..weights import Floats
from .labels import label_candidates, read_labels


@dataclass(frozen=True)
class Dataset:
    path: str
    pictures: list[str]
    rows: Floats  # class, cx, cy, w, h, for all pictures
    starts: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.pictures)

    def labels(self, index: int) -> Floats:
        return self.rows[self.starts[index] : self.starts[index + 1]]

    @property
    def summary(self) -> str:
        negatives = int((np.diff(self.starts) == 0).sum())
        return f"{self.path}: {len(self):,} pictures, {len(self.rows):,} boxes, {negatives:,} pictures without objects"


def read_dataset(path: str, classes: int | None, dialect: Dialect) -> Dataset:
    pictures = read_list(path)
    if not pictures:
        raise DarknetError(f"{path}: the list is empty. Write one picture's path on each line.")
    if missing := [picture for picture in pictures if not os.path.isfile(picture)]:
        raise DarknetError(
            f"{path}: {len(missing):,} pictures do not exist, such as {missing[0]}. Correct or remove them."
        )
    values, starts = array("f"), [0]
    unlabelled, sizeless = [], []
    for picture in pictures:
        label = next(filter(os.path.isfile, label_candidates(picture, dialect.labels_beside_first)), None)
        rows = read_labels(label, classes) if label else []
        if not label:
            unlabelled.append(picture)
        sizeless += [label for row in rows if 0 in row[3:]]
        values.extend(chain.from_iterable(rows))
        starts.append(starts[-1] + len(rows))
    if len(unlabelled) == len(pictures):
        tried = " or ".join(name for name in label_candidates(pictures[0], True) if name.endswith(".txt"))
        raise DarknetError(f"{path}: no picture has a label file. For {pictures[0]}, write {tried}.")
    if unlabelled:
        warn(f"{path}: {len(unlabelled):,} pictures have no label file and count as empty, such as {unlabelled[0]}.")
    if sizeless:
        warn(f"{path}: {len(sizeless):,} boxes have no width or height and cannot be learnt, such as in {sizeless[0]}.")
    return Dataset(path, pictures, np.array(values, np.float32).reshape(-1, 5), np.array(starts))
