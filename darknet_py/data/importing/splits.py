"""Which images are for training, validation and testing. A split that the data set has is always kept."""

import logging
import os
import random
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache

from ...errors import DarknetError, counted, warn
from ...io.inputs import LIST_SUFFIXES
from ...io.lists import MAX_MEGABYTES
from ...io.paths import split_named
from ...utils.files import read_lines
from .finding import ImageFinder

SPLITS = ("train", "valid", "test")
_PRECEDENCE = ("valid", "test", "train")  # an image that is in two splits is not trained on
_HELD_OUT = 0.1
_notes = logging.getLogger(__name__)


def strongest(splits: Iterable[str | None]) -> str | None:
    present = set(splits)
    return next((split for split in _PRECEDENCE if split in present), None)


def splits_by_path(paths: Sequence[str], with_file_names: bool = False) -> dict[str, str | None]:
    """By folders such as val2017. The folders that all paths share say nothing, even if one is called `test`."""
    start = len(os.path.dirname(os.path.commonprefix(list(paths))))  # noqa: RUF071 (cut back to a folder)
    split_of = cache(lambda path: strongest(map(split_named, path[start:].split(os.sep))))
    return {path: split_of(path if with_file_names else os.path.dirname(path)) for path in paths}


def completed_by_path(splits: Mapping[str, str | None]) -> dict[str, str | None]:
    """An image whose split is not known, such as one without an annotation, takes that of its folder."""
    by_path = splits_by_path(list(splits))
    return {image: split or by_path[image] for image, split in splits.items()}


def splits_by_lists(files: Sequence[str], images: Sequence[str]) -> dict[str, str | None] | None:
    """By lists such as train.txt and val.txt, or VOC's ImageSets/Main/val.txt. None if there are no such lists."""
    lists = [path for path in files if _list_split(path)]
    lists = [path for path in lists if os.path.basename(os.path.dirname(path)) == "Main"] or lists
    if not lists:
        return None
    finder = ImageFinder(images)
    lists = [path for path in lists if not finder.has_any(os.path.splitext(path)[0])]  # test1.txt labels test1.jpg
    listed: dict[str, str | None] = {}
    for path in lists:
        for line in filter(None, read_lines(path, "list of images", MAX_MEGABYTES)):
            if image := finder.find(line, path, _list_split(path)):
                listed[image] = strongest((listed.get(image), _list_split(path)))
    if not set(listed.values()) - {"train"}:
        return None
    if "train" not in listed.values():
        return dict.fromkeys(images) | listed
    if unlisted := [image for image in images if image not in listed]:
        count, names = counted(len(unlisted), "image is", "images are"), ", ".join(map(os.path.basename, lists))
        warn(f"{count} in none of {names} and left out, such as {unlisted[0]}.")
    return {image: listed[image] for image in images if image in listed}


def _list_split(path: str) -> str | None:
    """Not for VOC's cat_val.txt, which is about one class, or for the pets.valid.txt of an earlier project."""
    if not path.lower().endswith(LIST_SUFFIXES):
        return None
    match = re.fullmatch(r"([A-Za-z]+)[0-9]{0,4}\.\w+", os.path.basename(path))
    return split_named(match[1]) if match else None


def settle_splits(
    source: str, splits: Mapping[str, str | None], is_labelled: Callable[[str], object]
) -> dict[str, list[str]]:
    """The images of each split. If there are none for validation, the test split or a tenth of the rest serves."""
    if "train" in splits.values() and (strays := {each for each in splits if not (splits[each] or is_labelled(each))}):
        warn(
            f"{source}: {counted(len(strays), 'image')} in no split and without labels left out, such as {min(strays)}."
        )
        splits = {image: split for image, split in splits.items() if image not in strays}
    train, valid, test = ([image for image in splits if (splits[image] or "train") == name] for name in SPLITS)
    if test and (train or valid) and not any(map(is_labelled, test)):
        _notes.info(f"The test split ({counted(len(test), 'image')}) has no labels, and is left out.")
        test = []
    if not train:
        if valid and test:
            raise DarknetError(f"{source}: all its images are for validation or testing. Give others to train on.")
        train, valid, test = valid or test, [], []
    if test and not valid:
        _notes.info("There is no validation split, so the test split is used as one.")
        valid, test = test, []
    elif not valid:
        train, valid = _hold_out(train)
        outcome = "a random tenth is held out" if valid else "there are too few images to hold out a tenth"
        _notes.info(f"There is no separate validation split, and {outcome}.")
    return {name: images for name, images in zip(SPLITS, (train, valid, test), strict=True) if images}


def _hold_out(images: list[str]) -> tuple[list[str], list[str]]:
    """Roboflow names the augmented copies of a photo NAME.rf.HASH.jpg. They must all fall on one side."""
    photo_of = {image: image.partition(".rf.")[0] for image in images}
    photos = sorted(set(photo_of.values()))  # so that the order of an export's entries does not matter
    held = set(random.Random(0).sample(photos, int(_HELD_OUT * len(photos))))
    kept = [image for image in images if photo_of[image] not in held]
    return kept, [image for image in images if photo_of[image] in held]
