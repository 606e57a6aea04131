"""Data sets whose boxes are in JSON or XML files: COCO, CVAT, Pascal VOC and LabelMe."""

import glob
import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from ...errors import DarknetError, counted, quoted, warn
from ...io.inputs import IMAGE_SUFFIXES
from ...io.paths import split_named
from ..faults import Fault, Faults
from .finding import ImageFinder, as_written, stem_of
from .formats import read_annotation_file
from .formats.base import AnnotatedImage, AnnotationFile, Box
from .pixels import in_fractions
from .source import Source
from .splits import splits_by_path, strongest

_notes = logging.getLogger(__name__)


def other_splits_of(path: str) -> list[str]:
    """instances_val2017.json for instances_train2017.json, or valid/_annotations.coco.json for the one in train/."""
    parts = path.split(os.sep)
    for place in range(len(parts) - 1, max(0, len(parts) - 4), -1):
        if split := split_named(parts[place]):
            pattern = os.sep.join("*" if index == place else glob.escape(part) for index, part in enumerate(parts))
            names = {other: other.split(os.sep)[place] for other in sorted(glob.glob(pattern))}
            alike = (other for other, name in names.items() if _without_split(name) == _without_split(parts[place]))
            return [other for other in alike if split_named(names[other]) not in (split, None)]
    return []


def _without_split(name: str) -> list[str]:
    return [word for word in re.findall(r"[^\W\d_]+|\d+", name.lower()) if not split_named(word)]


def annotation_files_among(paths: Sequence[str], images: Sequence[str]) -> list[AnnotationFile]:
    """Those of the format that covers the most images, since a folder may hold one data set in two formats."""
    stems = set(map(stem_of, images))
    by_format: dict[str, list[AnnotationFile]] = defaultdict(list)
    damaged = []
    for path in paths:
        try:
            if file := read_annotation_file(path):
                by_format[file.format].append(file)
        except DarknetError as error:
            if stem_of(os.path.splitext(path)[0]) in stems:
                image = AnnotatedImage("", None, faults=[Fault(str(error), "")], is_unreadable=True)
                damaged.append(AnnotationFile(path, "damaged", True, False, [image]))
            else:
                warn(f"{error} It is passed over.")
    files = max(by_format.values(), key=lambda files: sum(len(file.images) for file in files), default=[])
    # COCO's own download also has the same images' keypoints.
    instances = [
        file for file in files if file.format == "COCO" and os.path.basename(file.path).startswith("instances")
    ]
    return instances or files + damaged


def read_export(source: str, files: Sequence[AnnotationFile], images: Sequence[str]) -> Source:
    """Pair each annotation with one of the `images`. Of several files, the first is the one that the user named."""
    boxes: dict[str, list[Box]] = {}
    result = Source(Faults(source), names=[name for file in files for name in file.names], boxes=boxes)
    finder, spoilt = ImageFinder([*images, *_images_elsewhere(files, images)]), set()
    for split, group in _by_split(files).items():
        pairs = [(file, annotated) for file in group for annotated in file.images]
        found = [_image_of(annotated, file, split, finder) for file, annotated in pairs]
        if pairs and not any(found) and group[0] is not files[0]:
            warn(f"{group[0].path}: none of its images is here, so it is left out.")
            continue
        missing = []
        for (file, annotated), image in zip(pairs, found, strict=True):
            if not image:
                missing.append(_not_found(annotated, file, finder))
            elif (placed := _placed(annotated, image, file)) is None:
                spoilt.add(image)
            elif set(boxes.setdefault(image, placed)) == set(placed):
                result.splits[image] = strongest((result.splits.get(image), annotated.split or split))
            else:
                annotated.faults.append(Fault(f"{file.path}: {image}", "already has other boxes. Keep one annotation."))
        result.faults.add(
            missing, len(missing), len(pairs), "images are missing", " Give their folder with --pictures."
        )
        _judge(group, result.faults)
    if not files[0].lists_empty_images:
        # Only beside annotated images, or VOC's masks and a tool's previews would become images without objects.
        folders = set(map(os.path.dirname, boxes))
        empty = [
            each for each in images if each not in boxes and each not in spoilt and os.path.dirname(each) in folders
        ]
        result.splits |= dict.fromkeys(empty)
    if boxless := sum((file.boxless for file in files if file.boxless), Counter[str]()):
        warn(f"{source}: shapes that make no box are left out: {', '.join(f'{n:,} {k}' for k, n in boxless.items())}.")
    _notes.info(f"Read {counted(len(files), f'{files[0].format} file')}.")
    return result


def _images_elsewhere(files: Sequence[AnnotationFile], images: Sequence[str]) -> list[str]:
    """Those that are not among the `images`, but to which an annotation gives the way, as in ../photos/1.jpg."""
    stems = set(map(stem_of, images))
    paths = (as_written(each.name, file.path) for file in files for each in file.images)
    unknown = (path for path in paths if path.lower().endswith(IMAGE_SUFFIXES) and stem_of(path) not in stems)
    return list(filter(os.path.isfile, unknown))


def _by_split(files: Sequence[AnnotationFile]) -> dict[str | None, list[AnnotationFile]]:
    """The name of a file for many images may tell their split. That of test_001.xml is only its image's."""
    splits = splits_by_path([file.path for file in files], with_file_names=not files[0].is_for_one_image)
    groups = defaultdict(list)
    for file in files:
        groups[splits[file.path] if len(files) > 1 else None].append(file)
    return groups


def _image_of(annotated: AnnotatedImage, file: AnnotationFile, split: str | None, finder: ImageFinder) -> str | None:
    names = [annotated.name]
    if file.is_for_one_image:  # when both files are renamed, the name inside the annotation goes stale
        own = os.path.basename(os.path.splitext(file.path)[0])
        names = names if stem_of(own) == stem_of(annotated.name) else [own, *names]
    else:
        split = annotated.split or split or split_named(os.path.basename(file.path))
    return next(filter(None, (finder.find(name, file.path, split) for name in names)), None)


def _not_found(annotated: AnnotatedImage, file: AnnotationFile, finder: ImageFinder) -> Fault:
    cause = "could be several images, or one of another split." if finder.has_any(annotated.name) else "is not there."
    return Fault(f"{file.path}: {quoted(annotated.name)}", cause)


def _placed(annotated: AnnotatedImage, image: str, file: AnnotationFile) -> list[Box] | None:
    """None if the image or its annotation cannot be read."""
    try:
        return None if annotated.is_unreadable else in_fractions(annotated, image, file.path)
    except DarknetError as error:
        annotated.faults.append(Fault(str(error), ""))
        return None


def _judge(files: Sequence[AnnotationFile], faults: Faults) -> None:
    images = [image for file in files for image in file.images]
    flawed = [image for image in images if image.faults]
    total = sum(bool(image.boxes or image.faults) for image in images)
    faults.add([fault for image in flawed for fault in image.faults], len(flawed), total, "images have faults")
    orphans = [fault for file in files for fault in file.faults]
    boxes = len(orphans) + sum(len(image.boxes) for image in images)
    faults.add(orphans, len(orphans), boxes, "annotations belong to no image")
