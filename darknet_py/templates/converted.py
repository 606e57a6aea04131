"""Writing converted labels. Darknet looks for a label beside its image, so the images are linked into a new folder."""

import os
import shutil
from collections import Counter
from contextlib import suppress
from pathlib import Path

from ..data.importing.labelled_set import LabelledSet
from ..errors import printable
from ..utils.arrays import Floats
from ..utils.files import explaining_write_errors


def write_converted(labelled: LabelledSet, folder: Path) -> dict[str, list[str]]:
    """Fill `folder`, which must be new, and return the images of each list."""
    lists: dict[str, list[str]] = {}
    with explaining_write_errors(folder):
        for split, dataset in labelled.splits.items():
            (folder / split).mkdir(parents=True)
            names = _FreeNames(os.path.abspath(folder / split))
            for index, image in enumerate(dataset.images):
                stem, suffix = os.path.splitext(os.path.basename(image))
                new = names.take(stem)
                _link(image, new + suffix.lower())
                _write_label(new, dataset.labels(index))
                lists.setdefault(split, []).append(new + suffix.lower())
                if split == "valid" and labelled.ignored:  # as AlexeyAB's script does it: labels without images
                    _write_label(twin := names.take(f"difficult_{stem}"), labelled.ignored.labels(index))
                    lists.setdefault("difficult", []).append(twin + suffix.lower())
        if labelled.left_out:
            (folder / "left-out.txt").write_text("".join(f"{printable(each)}\n" for each in labelled.left_out), "utf-8")
    return lists


class _FreeNames:
    """a/1.jpg, b/1.jpg and 1.png would otherwise share one label file."""

    def __init__(self, folder: str) -> None:
        self._folder, self._uses = folder, Counter[str]()

    def take(self, stem: str) -> str:
        stem = printable(stem).replace("\\", "_")  # it must stand on one line of a UTF-8 list
        self._uses[stem.casefold()] += 1
        uses = self._uses[stem.casefold()]
        return os.path.join(self._folder, stem) if uses == 1 else self.take(f"{stem}-{uses}")


def _link(image: str, new: str) -> None:
    """A hard link takes no room and survives moving, but cannot cross disks. Some disks have no links at all."""
    original = os.path.realpath(image)
    for link in (os.link, os.symlink):
        with suppress(OSError):
            return link(original, new)
    shutil.copyfile(original, new)


def _write_label(stem: str, rows: Floats) -> None:
    with open(f"{stem}.txt", "xb") as file:
        file.write("".join("{:.0f} {:.6f} {:.6f} {:.6f} {:.6f}\n".format(*row) for row in rows.tolist()).encode())
