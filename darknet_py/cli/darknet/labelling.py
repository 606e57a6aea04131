"""-save_labels."""

import os
import re

import numpy as np

from ...data.labels import label_candidates
from ...results.detections import Detections
from ...utils.files import writing

# Only in these layouts does AlexeyAB put labels in a folder of their own.
_IMAGE_FOLDER = re.compile(r"(?<=[/\\])(JPEGImages(?=[/\\])|images(?=[/\\](train|val)201[47][/\\]))")


def save_labels(image: str, found: Detections, overwrite: bool) -> bool:
    """Write each box with its best class. Returns False if the image has labels anywhere and they were kept."""
    existing = next(filter(os.path.lexists, label_candidates(image, beside_first=True)), None)
    if existing and not overwrite:
        return False
    best = best_classes(found)
    rows = zip(best.class_id.tolist(), best.relative.tolist(), strict=True)
    usual = _IMAGE_FOLDER.sub("labels", os.path.splitext(os.path.abspath(image))[0]) + ".txt"
    with writing(existing or usual) as file:
        file.write("".join("{} {:.4f} {:.4f} {:.4f} {:.4f}\n".format(index, *box) for index, box in rows).encode())
    return True


def best_classes(found: Detections) -> Detections:
    """One row for each box."""
    return found[np.sort(np.unique(found.relative, return_index=True, axis=0)[1])]
