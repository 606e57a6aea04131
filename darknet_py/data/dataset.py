"""A list of images with all their labels, checked."""

import os
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..cfg.dialects import Dialect
from ..errors import DarknetError, counted, warn
from ..io.lists import ImageList, read_list, shown, why_missing
from ..utils.arrays import Floats
from .faults import Fault, Faults, OnFaults
from .labels import Row, Splitter, StrayClass, find_label, label_candidates, read_labels


@dataclass(frozen=True)
class Dataset:
    path: str
    images: list[str]
    rows: Floats  # (boxes, 5): class, cx, cy, w, h, for all images in turn
    starts: NDArray[np.int64]  # where each image's rows begin, and last where they all end

    @classmethod
    def of(cls, path: str, images: list[str], rows_by_image: Iterable[Iterable[Row]]) -> Self:
        values, starts = array("f"), [0]
        for rows in rows_by_image:
            for row in rows:
                values.extend(row)
            starts.append(len(values) // 5)
        return cls(path, images, np.array(values, np.float32).reshape(-1, 5), np.array(starts))

    def __len__(self) -> int:
        return len(self.images)

    def labels(self, index: int) -> Floats:
        return self.rows[self.starts[index] : self.starts[index + 1]]

    def counts(self, classes: int) -> NDArray[np.int64]:
        """The boxes of each class."""
        return np.bincount(self.rows[:, 0].astype(np.int64), minlength=classes)[:classes]

    def select(self, chosen: NDArray[np.bool_]) -> Self:
        """With only the chosen rows. Every image stays."""
        return replace(self, rows=self.rows[chosen], starts=np.append(0, chosen.cumsum())[self.starts])

    def with_only(self, classes: Sequence[int]) -> Self:
        """With only the boxes of these classes, which are numbered anew in this order."""
        subset = self.select(np.isin(self.rows[:, 0], classes))
        order = np.argsort(classes)
        subset.rows[:, 0] = order[np.searchsorted(classes, subset.rows[:, 0], sorter=order)]
        return subset

    @property
    def summary(self) -> str:
        negatives = int((np.diff(self.starts) == 0).sum())
        return (
            f"{self.path}: {counted(len(self), 'image')}, {counted(len(self.rows), 'box', 'boxes')}, "
            f"{counted(negatives, 'image')} without objects"
        )


def read_dataset(
    source: str | ImageList, classes: int | None, dialect: Dialect, on_faults: OnFaults = Faults.settle
) -> Dataset:
    """The images of a list, with their labels. `classes` is None where any class is allowed."""
    listed = source if isinstance(source, ImageList) else read_list(source)
    faults = Faults(listed.path)
    dataset = with_labels(existing_images(listed, faults), classes, dialect, faults)
    on_faults(faults)
    return dataset


def existing_images(listed: ImageList, faults: Faults) -> list[str]:
    listed.require_some()
    missing = [
        Fault(f"{listed.path}:{line}: {shown(written)}", why_missing(written))
        for line, written, found in listed.entries
        if not found
    ]
    faults.add(missing, len(missing), len(listed.entries), "images are missing")
    return listed.found


def with_labels(
    images: list[str],
    classes: int | None,
    dialect: Dialect,
    faults: Faults,
    split: Splitter | None = None,
) -> Dataset:
    """Read each image's label file. An image without one has no objects, as in Darknet."""
    labels = [find_label(image, dialect.labels_beside_first) for image in images]
    found: dict[str, list[Fault]] = {}  # by label file

    def read(label: str) -> list[Row]:
        try:
            return read_labels(label, classes, lambda fault: found.setdefault(label, []).append(fault), split)
        except DarknetError as error:
            found[label] = [Fault(str(error), "")]
            return []

    dataset = Dataset.of(faults.source, images, (read(label) if label else () for label in labels))
    if not any(labels):
        faults.refusals.append(_no_labels(faults.source, images[0]))
    elif None in labels:
        count, first = counted(labels.count(None), "image"), images[labels.index(None)]
        warn(f"{faults.source}: {count} without a label file, such as {first}: no objects.")
    # Images without objects say nothing about how the labels were exported, so they do not count.
    with_boxes = set(compress(labels, np.diff(dataset.starts)))
    _judge(found, len(with_boxes | found.keys()), dataset, classes, faults)
    return without_sizeless(dataset, labels)


def without_sizeless(dataset: Dataset, files: Sequence[str | None]) -> Dataset:
    """A click without a drag leaves a box of no size. `files` has, for each image, the file that a warning names."""
    has_size = dataset.rows[:, 3:].min(1) > 0
    if count := int((~has_size).sum()):
        file = files[dataset.starts.searchsorted(has_size.argmin(), "right") - 1]
        warn(f"{dataset.path}: {counted(count, 'box has', 'boxes have')} no width or height: skipped, as in {file}.")
    return dataset.select(has_size)


def _judge(by_file: dict[str, list[Fault]], files: int, dataset: Dataset, classes: int | None, faults: Faults) -> None:
    found = [fault for each in by_file.values() for fault in each]
    strays: list[Fault] = [fault for fault in found if isinstance(fault, StrayClass)]
    stray_ids = [fault.class_id for fault in found if isinstance(fault, StrayClass)]
    # With many classes, counting from 1 spoils every box but shows only in the few of the last class.
    if classes and 2 * stray_ids.count(classes) > len(strays) and not (dataset.rows[:, 0] == 0).any():
        reason = f"its labels have class {classes} but no class 0, so they seem to count from 1. Subtract 1 from each."
        faults.refuse(strays, reason)
        faults.isolated += [fault for fault in found if not isinstance(fault, StrayClass)]
        return
    advice = ""
    if 2 * len(strays) > len(found):
        used = sorted({*stray_ids, *np.unique(dataset.rows[:, 0]).astype(int).tolist()})
        advice = f" The labels use {counted(len(used), 'class', 'classes')}, from {used[0]} to {used[-1]}."
        advice += faults.class_advice
    faults.add(found, len(by_file), files, "label files have faults", advice)


def _no_labels(source: str, image: str) -> str:
    candidates = list(label_candidates(image, beside_first=True))
    usual = [name for name in candidates if os.path.basename(name) == os.path.basename(candidates[0])]
    foreign = (name.removesuffix(".txt") + suffix for name in usual for suffix in (".xml", ".json"))
    cause = "".join(
        f" {name} is another format: `darknet-py new --pictures` converts it."
        for name in filter(os.path.isfile, foreign)
    )
    return f"{source}: no image has a label file. For {image}, write {' or '.join(usual)}.{cause}"
