"""Labelling images with a model: `detect --save-labels`, and Darknet's `-save_labels`."""

import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path

from ..data.labels import label_candidates
from ..errors import counted, warn
from ..results.detections import Detections
from ..results.formats import label_text
from ..utils.files import writing

# Only in these layouts does AlexeyAB put labels in a folder of their own.
_IMAGE_FOLDER = re.compile(r"(?<=[/\\])(JPEGImages(?=[/\\])|images(?=[/\\](train|val)201[47][/\\]))")
_log = logging.getLogger(__name__)


class Labeller:
    """Writes a Darknet label file for each image. One that has labels anywhere keeps them, unless `overwrite`.

    `with_names` also writes classes.names beside the first image that gets labels.
    """

    def __init__(self, overwrite: bool = False, with_names: bool = False) -> None:
        self._overwrite, self._with_names = overwrite, with_names
        self._written = 0
        self._kept: list[str] = []

    def save(self, image: str, found: Detections) -> None:
        existing = next(filter(os.path.lexists, label_candidates(image, beside_first=True)), None)
        if existing and not self._overwrite:
            self._kept.append(image)
            return
        usual = _IMAGE_FOLDER.sub("labels", os.path.splitext(os.path.abspath(image))[0]) + ".txt"
        with writing(existing or usual) as file:
            file.write(label_text(found).encode())
        if self._with_names and not self._written:
            _save_class_names(Path(image).with_name("classes.names"), found.names)
        self._written += 1

    def finish(self) -> None:
        _log.info(f"Wrote {counted(self._written, 'label file')}.")
        if self._kept:
            _log.info(
                f"Kept the existing labels of {counted(len(self._kept), 'image')}, such as {self._kept[0]}. "
                "To replace them, add --overwrite-labels."
            )


def _save_class_names(path: Path, names: Sequence[str]) -> None:
    """Labels hold only numbers, so `new` needs the names too. A file of that name is never replaced."""
    content = "".join(f"{name}\n" for name in names).encode()
    if not os.path.lexists(path):
        with writing(path) as file:
            file.write(content)
        _log.info(f"The class names are in {path}")
    elif not path.is_file() or path.read_bytes().split() != content.split():
        warn(f"{path} is kept, but it lists other classes than this model's, by which the new labels are numbered.")
