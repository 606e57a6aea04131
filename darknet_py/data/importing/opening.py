"""From what the user names, a file or a folder, to the data set's images and labels."""

import os
import re
from contextlib import suppress

from ...errors import DarknetError, counted, warn
from ...io.inputs import LIST_SUFFIXES, find_images, images_among
from ...io.lists import read_list
from ...io.names import read_names
from ...io.yaml_files import YAML_SUFFIXES
from ...utils.files import read_lines
from ..dataset import existing_images
from ..faults import Faults
from ..labels import find_label, read_labels
from . import formats
from .descriptions import read_darknet_data, read_data_yaml
from .exports import annotation_files_among, other_splits_of, read_export
from .formats.base import Box
from .source import Source, files_below, image_files_below
from .splits import completed_by_path, splits_by_lists, splits_by_path

# As labelling tools write them.
_NAMES_FILE = re.compile(r".*\.names|classes\.txt|_darknet\.labels|data\.ya?ml", re.IGNORECASE)
_EXPORTS_NAMES_FILE = re.compile(rf"{_NAMES_FILE.pattern}|labels\.txt|class_names\.txt|labelmap\.txt", re.IGNORECASE)
_ANNOTATION_FOLDER = re.compile(r"ann|label|json|xml", re.IGNORECASE)
_FORMATS = "a data.yaml, a .data file, COCO's JSON, CVAT's XML, or a folder with Pascal VOC, LabelMe or .txt labels"


def open_source(path: str, pictures: str | None = None, needs_names: bool = True) -> Source:
    """`pictures` is the folder of the images, if they are not near the annotations."""
    path, suffix = os.path.expanduser(path), os.path.splitext(path)[1].lower()
    pictures = pictures and os.path.expanduser(pictures)
    if pictures and not os.path.isdir(pictures):
        raise DarknetError(f"{pictures}: there is no such folder. With --dataset, --pictures is where its images are.")
    if os.path.isdir(path):
        source = _open_folder(path, pictures, needs_names)
    elif suffix in formats.SUFFIXES:
        source = _open_annotation_file(os.path.abspath(path), pictures)
    elif suffix in (*YAML_SUFFIXES, ".data"):
        if pictures:
            raise DarknetError(f"{path}: it says itself where the images are. Leave out --pictures.")
        source = read_darknet_data(path) if suffix == ".data" else read_data_yaml(path)
    elif suffix in LIST_SUFFIXES or not os.path.exists(path):  # a list or a glob
        source = Source(Faults(path))
        images = existing_images(read_list(path), source.faults) if suffix in LIST_SUFFIXES else find_images([path])
        source.splits = splits_by_path([os.path.abspath(image) for image in images])
    else:
        raise DarknetError(f"{path}: this is not a known kind of data set. Unpack any archive, and give {_FORMATS}.")
    if not (source.splits or source.faults.refusals):
        raise DarknetError(f"{path}: it leads to no images. Give {_FORMATS}.")
    return source


def _open_annotation_file(path: str, pictures: str | None) -> Source:
    file, folder = formats.read_annotation_file(path), os.path.dirname(path)
    if not file:
        raise DarknetError(f"{path}: this is not a known kind of annotation. Give {_FORMATS}.")
    if file.is_for_one_image:
        return _open_folder(folder, pictures, True)
    files = [file, *filter(None, map(formats.read_annotation_file, other_splits_of(path)))]
    roots = [pictures] if pictures else dict.fromkeys(_home_of(os.path.dirname(each.path)) for each in files)
    source = read_export(path, files, [image for root in roots for image in image_files_below(root)])
    source.splits = completed_by_path(source.splits)
    return source


def _home_of(folder: str) -> str:
    """Where to look for images: a folder of annotations lies beside that of the images."""
    return os.path.dirname(folder) if _ANNOTATION_FOLDER.search(os.path.basename(folder)) else folder


def _open_folder(folder: str, pictures: str | None, needs_names: bool) -> Source:
    files = files_below(folder)
    images = images_among(files_below(pictures) if pictures else files, pictures or folder)
    above, name = os.path.split(os.path.abspath(folder))
    if not images and not pictures and _ANNOTATION_FOLDER.search(name):
        images = image_files_below(above)
    if name.lower() in ("images", "jpegimages", "annotations"):  # one part of VOC's or COCO's layout
        others = (each for each in os.listdir(above) if each.lower() in ("annotations", "imagesets") and each != name)
        files += [path for each in others for path in files_below(os.path.join(above, each))]
    source = _export_in(folder, files, images)
    if not source:
        source = Source(Faults(folder), dict.fromkeys(images), _names_among(folder, files, needs_names))
    if not any(source.splits.values()):
        source.splits = splits_by_lists(files, list(source.splits)) or source.splits
    source.splits = completed_by_path(source.splits)
    return source


def _export_in(folder: str, files: list[str], images: list[str]) -> Source | None:
    """None if the images' .txt labels are all that there is, or all that is needed."""
    candidates = [path for path in files if path.lower().endswith(formats.SUFFIXES)]
    with_text = {image: label for image in images if (label := find_label(image))} if candidates else {}
    if (images and len(with_text) == len(images)) or not (annotations := annotation_files_among(candidates, images)):
        return None
    source = read_export(folder, annotations, images)
    boxes = source.boxes or {}
    if with_text and all(image in with_text for image in boxes if boxes[image]):
        return None
    used = {box.name for each in boxes.values() for box in each}
    source.names = source.names or _names_file_with(used, files)
    if only_text := {image: label for image, label in with_text.items() if image not in boxes}:
        names = _names_among(folder, files, True)
        if not names:
            raise DarknetError(
                f"{folder}: {counted(len(only_text), 'image has', 'images have')} only a .txt label, such as "
                f"{next(iter(only_text))}. Add a classes.txt that says which class each of their numbers is."
            )
        for image, label in only_text.items():
            rows = read_labels(label, len(names), source.faults.isolated.append)
            boxes[image] = [Box(names[int(c)], x - w / 2, y - h / 2, x + w / 2, y + h / 2) for c, x, y, w, h in rows]
            source.splits.setdefault(image, None)
    if empty := [image for image in source.splits if image not in boxes]:
        warn(f"{folder}: {counted(len(empty), 'image')} without an annotation, such as {empty[0]}: no objects.")
    return source


def _names_among(folder: str, files: list[str], are_needed: bool) -> list[str]:
    """The names that a labelling tool left in or just below the folder, or failing that, deeper down."""
    paths = [path for path in files if _NAMES_FILE.fullmatch(os.path.basename(path))]
    near = [path for path in paths if os.path.relpath(path, folder).count(os.sep) <= 1]
    different = {}
    for path in near or paths:
        try:
            different[read_names(path)] = path
        except DarknetError as error:
            warn(f"{error} It is passed over.")
    if len(different) > 1 and are_needed:
        raise DarknetError(f"{', '.join(different.values())}: each names other classes. Give --classes FILE.")
    return list(next(iter(different))) if len(different) == 1 else []


def _names_file_with(used: set[str], files: list[str]) -> list[str]:
    """VOC and LabelMe files do not order their classes, but a names file that has them all does."""
    for path in files:
        if _EXPORTS_NAMES_FILE.fullmatch(name := os.path.basename(path)):
            with suppress(DarknetError):
                lines = read_names(path) if name.endswith(YAML_SUFFIXES) else read_lines(path, "names file", 1)
                # A line of CVAT's labelmap.txt is `name:colour:parts:actions`.
                names = [line.partition(":")[0] if name == "labelmap.txt" else line for line in lines]
                if used <= set(names):
                    return [name for name in names if name and not name.startswith("#")]
    return []
