"""Finding the image that an annotation or a line of a list means. Tools write a name or a stale path."""

import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from ...io.inputs import IMAGE_SUFFIXES
from ...io.paths import plain_path, shared_tail, split_named


class ImageFinder:
    def __init__(self, images: Iterable[str]) -> None:
        """`images` are absolute paths."""
        self._images = set(images)
        self._by_stem = defaultdict(list)
        for image in self._images:
            self._by_stem[stem_of(image)].append(image)
        folders = set(map(os.path.dirname, self._images))
        self._splits = {_split_of(folder) for folder in folders}

    def find(self, written: str, named_in: str, split: str | None = None) -> str | None:
        """None if there is no such image, or if several fit equally well."""
        path = plain_path(written)
        if (direct := as_written(written, named_in)) in self._images:
            return direct
        candidates = self._by_stem.get(stem_of(path), [])
        if split and split in self._splits:  # then a missing val/1.jpg is not train/1.jpg
            candidates = [image for image in candidates if _split_of(os.path.dirname(image)) in (split, None)]
        if len(candidates) < 2:
            return next(iter(candidates), None)

        def fit(image: str) -> tuple[int, bool, int, bool]:
            folder = os.path.dirname(image)
            nearness = len(os.path.commonpath([image, named_in]))
            is_for_photos = os.path.basename(folder).lower() in ("images", "jpegimages")  # and not for masks
            return shared_tail(path, image), _split_of(folder) == split, nearness, is_for_photos

        best, second, *_ = sorted(candidates, key=fit, reverse=True)
        return best if fit(best) > fit(second) else None

    def has_any(self, written: str) -> bool:
        return stem_of(written) in self._by_stem


def as_written(written: str, named_in: str) -> str:
    """Where a path leads from the file that names it."""
    return os.path.normpath(os.path.join(os.path.dirname(named_in), plain_path(written)))


def stem_of(path: str) -> str:
    """Without folders, an image's extension, case, or differences in how an accent is encoded."""
    name = unicodedata.normalize("NFC", posixpath.basename(path.replace("\\", "/"))).casefold()
    return name.rpartition(".")[0] if name.endswith(IMAGE_SUFFIXES) else name


@lru_cache(maxsize=1024)
def _split_of(folder: str) -> str | None:
    """For val/, val/images/ and images/val/."""
    return next(filter(None, map(split_named, folder.split(os.sep)[:-3:-1])), None)
