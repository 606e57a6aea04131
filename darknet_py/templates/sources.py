"""Finding the template, the images and the class names that a new project starts from."""

import glob
import os
import random
import sysconfig
from pathlib import Path

from ..data.dataset import listed_images
from ..errors import DarknetError, did_you_mean
from ..io.inputs import LIST_SUFFIXES, find_images
from ..io.names import read_names
from ..io.yaml_files import MAX_CLASSES
from ..zoo.catalog import ZOO

_SHIPPED_CFGS = (Path(__file__).parents[2] / "cfgs", Path(sysconfig.get_path("data"), "share", "darknet_py"))
_VALID_FOLDERS = {"val", "valid", "validation"}
_HELD_OUT = 0.1
_NAMES_FILES = ("*.names", "classes.txt", "_darknet.labels")  # as labelling tools write them


def find_template(name: str) -> Path:
    """A path, or an official model: one that is shipped, or else from where `pull` puts it, fetched if need be."""
    if os.path.isfile(name):
        return Path(name)
    models = [model for model, files in ZOO.items() if ".cfg" in files]
    if name not in models:
        choices = f"Give a cfg's path, or one of {', '.join(models)}.{did_you_mean(name, models)}"
        raise DarknetError(f"{name}: there is no such cfg. {choices}")
    if shipped := next(filter(Path.is_file, (folder / f"{name}.cfg" for folder in _SHIPPED_CFGS)), None):
        return shipped
    pulled = Path("weights", f"{name}.cfg")
    if not pulled.exists():
        from ..zoo.download import download

        download(ZOO[name][".cfg"], pulled)
    return pulled


def split_images(source: str, valid_source: str | None) -> tuple[list[str], list[str]]:
    """For training and for validation: as given, or as the subfolders are named, or with a tenth held out."""
    images = _images_in(source)
    if valid_source:
        valid = _images_in(valid_source)
        left_out = set(valid)
    elif os.path.isdir(source) and (valid := _in_subfolders(images, source, _VALID_FOLDERS)):
        left_out = {*valid, *_in_subfolders(images, source, {"test"})}
    else:
        valid = sorted(random.Random(0).sample(images, int(_HELD_OUT * len(images))))
        left_out = set(valid)
    train = [image for image in images if image not in left_out]
    if not train:
        raise DarknetError(f"{source}: all its images are for validation. Give others to train on.")
    return train, valid


def given_names(text: str) -> tuple[str, ...]:
    """From a file, a count, or names with commas between them."""
    if os.path.isfile(text) or text.lower().endswith((".names", *LIST_SUFFIXES)):
        names = read_names(text)
    elif text.isascii() and text.isdigit():
        names = tuple(map(str, range(int(min(float(text), MAX_CLASSES + 1)))))
    else:
        names = tuple(" ".join(name.split()) for name in text.removesuffix(",").split(","))
    if not (0 < len(names) <= MAX_CLASSES and all(names)):
        raise DarknetError(f"--classes {text[:200]}: give 1 to {MAX_CLASSES:,} classes, as in --classes cat,dog.")
    return names


def names_among(folder: str) -> tuple[str, ...] | None:
    """The names that a labelling tool left in or just below the folder."""
    paths = [path for depth in ("", "*/") for name in _NAMES_FILES for path in sorted(Path(folder).glob(depth + name))]
    different = {given_names(str(path)): path for path in paths}
    if len(different) > 1:
        raise DarknetError(f"{', '.join(map(str, different.values()))}: each names other classes. Give --classes FILE.")
    return next(iter(different), None)


def _images_in(source: str) -> list[str]:
    if source.lower().endswith(LIST_SUFFIXES):
        images = listed_images(source)
    else:
        images = find_images([os.path.join(glob.escape(source), "**") if os.path.isdir(source) else source])
    return list(dict.fromkeys(map(os.path.abspath, images)))


def _in_subfolders(images: list[str], source: str, names: set[str]) -> list[str]:
    start = len(os.path.abspath(source))
    return [image for image in images if names & set(image[start:].lower().split(os.sep)[:-1])]
