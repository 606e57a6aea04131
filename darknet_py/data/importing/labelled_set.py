"""A user's data set in Darknet's terms: numbered classes, and a list of labelled images for each split."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ...cfg.dialects import PJREDDIE, Dialect
from ...errors import DarknetError, counted
from ..dataset import Dataset, with_labels, without_sizeless
from ..faults import Fault
from ..labels import Row, find_label
from .classes import chosen_by_name, exported_classes, given_names, numbered
from .formats.base import Box
from .opening import open_source
from .source import Source
from .splits import settle_splits

_notes = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelledSet:
    names: tuple[str, ...]
    splits: dict[str, Dataset] = field(default_factory=dict)  # "train", and perhaps "valid" and "test"
    is_converted: bool = False  # Darknet could not read the user's own label files, so new ones must be written
    ignored: Dataset | None = None  # the crowds and difficult objects in the validation images
    left_out: Sequence[Fault] = ()


def read_labelled_set(
    dataset: str | None, pictures: str | None, valid: str | None, classes: str | None, dialect: Dialect
) -> LabelledSet:
    """The arguments are the options of `new`."""
    given = given_names(classes) if classes else ()
    if not (path := dataset or pictures):
        if valid or not given:
            raise DarknetError("Give --pictures, a folder of labelled images, or --dataset, or only --classes cat,dog.")
        return LabelledSet(given)
    source = open_source(path, pictures if dataset else None, needs_names=not given)
    if valid:
        _use_for_validation(source, open_source(valid, pictures if dataset else None, needs_names=False))
    if source.faults.refusals:
        source.faults.settle()
    result = _from_text_files(source, given, dialect) if source.boxes is None else _from_boxes(source, given)
    if result.is_converted:
        source.faults.listed_by = "left-out.txt, beside the new labels, lists them."
    source.faults.settle()
    for each in result.splits.values():
        _notes.info(each.summary)
    return replace(result, left_out=source.faults.isolated)


def _use_for_validation(source: Source, other: Source) -> None:
    if (source.boxes is None) != (other.boxes is None):
        raise DarknetError(f"{other.faults.source}: give --valid in the same format as the training images.")
    # Either may have brought the other splits of its export along.
    has_both = {"train", "valid"} <= set(other.splits.values())
    valid = [image for image, split in other.splits.items() if split == "valid" or not has_both]
    source.splits = {image: split for image, split in source.splits.items() if split != "valid"}
    source.splits |= dict.fromkeys(valid, "valid")
    if set(source.splits.values()) <= {"valid", "test"}:
        raise DarknetError(f"{source.faults.source}: all its images are for validation. Give others to train on.")
    if source.boxes is not None:
        source.boxes |= other.boxes or {}
        source.names += other.names
    source.faults.isolated += other.faults.isolated
    source.faults.refusals += other.faults.refusals


def _from_text_files(source: Source, given: tuple[str, ...], dialect: Dialect) -> LabelledSet:
    """Such labels hold numbers, so --classes names them in order, unless it picks some of the declared names."""
    declared, is_darknets = source.names, source.splitter is None
    is_choice = bool(given) and (set(given) < set(declared) or (set(given) == set(declared) and not is_darknets))
    known = declared if is_choice or not given else given
    splits = {}
    for split, images in settle_splits(source.faults.source, source.splits, find_label).items():
        name, advice = f"{source.faults.source} ({split})", " Name them all with --classes."
        faults = replace(source.faults, source=name, class_advice=advice)  # it shares the lists of faults
        # Ultralytics looks in labels/ first, as pjreddie's Darknet does.
        splits[split] = with_labels(images, len(known), dialect if is_darknets else PJREDDIE, faults, source.splitter)
    if is_choice:
        chosen = [declared.index(name) for name in dict.fromkeys(given)]
        return LabelledSet(tuple(dict.fromkeys(given)), {s: each.with_only(chosen) for s, each in splits.items()}, True)
    highest = max(int(each.rows[:, 0].max(initial=0)) for each in splits.values())
    return LabelledSet(tuple(known) or numbered(highest + 1), splits, is_converted=not is_darknets)


def _from_boxes(source: Source, given: tuple[str, ...]) -> LabelledSet:
    name, boxes = source.faults.source, source.boxes or {}
    used = {box.name for each in boxes.values() for box in each}
    if not used:
        raise DarknetError(f"{name}: it has no boxes or polygons. Export the annotations for object detection.")
    classes = exported_classes(name, source.names, used)
    is_ordered = bool(source.names) or all(map(str.isdecimal, classes))
    numbers = {each: index for index, each in enumerate(chosen_by_name(given or classes, classes, is_ordered))}
    if others := sorted(used - numbers.keys()):
        _notes.info(f"Left out {counted(len(others), 'other class', 'other classes')}, such as {others[0]}.")

    def dataset(split: str, images: list[str], is_ignored: bool = False) -> Dataset:
        rows = (
            [
                _row(numbers[box.name], box)
                for box in boxes.get(image, ())
                if box.is_ignored == is_ignored and box.name in numbers
            ]
            for image in images
        )
        return without_sizeless(Dataset.of(f"{name} ({split})", images, rows), images)

    splits = settle_splits(name, source.splits, boxes.get)
    ignored = dataset("valid", splits.get("valid", []), is_ignored=True)
    if count := sum(box.is_ignored for each in boxes.values() for box in each):
        _notes.info(
            f"{counted(count, 'box is', 'boxes are')} marked as crowd or difficult: not learnt, and not scored."
        )
    labelled = {split: dataset(split, images) for split, images in splits.items()}
    return LabelledSet(given or tuple(classes), labelled, True, ignored if len(ignored.rows) else None)


def _row(class_id: int, box: Box) -> Row:
    return class_id, (box.left + box.right) / 2, (box.top + box.bottom) / 2, box.right - box.left, box.bottom - box.top
