"""The .data file."""

import os
import re
import stat
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..cfg.dialects import PJREDDIE
from ..cfg.graph import Graph
from ..cfg.spec import Spec, key, names
from ..cfg.syntax import Section, warn_of
from ..cfg.values import positive
from ..errors import DarknetError, OnError, fail, quoted, warn
from ..io.inputs import locate, spellings
from ..io.names import choose_names
from ..utils.files import StrPath, decoded, read_lines
from .dataset import Dataset, read_dataset

_COMMENT = re.compile(r"(?:^|\s)[#;]")  # a path may hold either character


@dataclass(frozen=True, kw_only=True)
class DataFile(Spec):
    passive_keys = names("results eval")
    refused_keys = names("tag")
    refusal = "asks for labels of another kind, which are not supported. Remove it."

    classes: int = key(positive, 0)
    train: str = key(str, "")
    valid: str = key(str, lambda above: above.train)
    difficult: str = key(str, "")
    names_file: str = key(str, "", name="names")
    labels: str = key(str, "")  # a classifier's classes, as they stand in its images' paths
    class_map: str = key(str, "", name="map")
    leaves: str = key(str, "")
    tree: str = key(str, "")
    top: int = key(positive, 1)
    backup: str = key(str, "backup")
    saveweights: int = key(positive, 0)
    savelast: int = key(positive, 100)

    def find(self, name: str) -> str:
        """The existing file that a key names."""
        written = self.settings()[name]
        if not written:
            raise DarknetError(f"{self.section.path}: there is no {name}= line. Add one that names a list of images.")
        if found := locate(written, self.section.path):
            return found
        raise DarknetError(
            f"{self.section.place(name)}: {written!r} does not exist, from the working directory or from this file's "
            "folder. Correct the path."
        )

    def backup_folder(self) -> Path:
        """An existing folder is found like any path. A new one goes where the training list was found from."""
        _, written = spellings(self.backup)
        home = Path(self.section.path).parent
        if found := locate(written, self.section.path):
            return Path(found)
        is_writable = os.access(home, os.W_OK) and home.stat().st_mode & stat.S_IWUSR
        return home / written if is_writable and not os.path.exists(self.train) else Path(written)

    def require_classes(self, graph: Graph) -> None:
        if self.classes and self.classes != graph.classes:
            raise DarknetError(
                f"{self.section.place('classes')}: classes={self.classes}, but "
                f"{graph.heads[0].section.place('classes')} has classes={graph.classes}. Make them equal."
            )
        if names_file := self.names_file and locate(self.names_file, self.section.path):
            try:
                choose_names(names_file, graph.classes, graph.path, graph.path)
            except DarknetError as error:  # training needs no names, but using its result will
                warn(str(error))

    def validation(self, graph: Graph, on_error: OnError = fail) -> tuple[Dataset, Dataset | None]:
        """The `valid` images, and the boxes in them that are neither hits nor misses."""
        if (self.class_map and graph.tree) or any("map" in head.section.options for head in graph.heads):
            section = next((head.section for head in graph.heads if "map" in head.section.options), self.section)
            raise DarknetError(
                f"{section.place('map')}: mAP through a class map is not supported. "
                "Label the images with the net's own classes, and remove this line."
            )
        read = partial(read_dataset, classes=graph.classes, dialect=graph.dialect, on_error=on_error)
        difficult = read(self.find("difficult")) if self.difficult else None
        dataset = read(self.find("valid"))
        if difficult and len(difficult) != len(dataset):
            raise DarknetError(
                f"{difficult.path}: give it one line for each of the {len(dataset):,} in {dataset.path}."
            )
        return dataset, difficult


def read_data_file(path: StrPath) -> DataFile:
    return DataFile.read(read_data_section(path), PJREDDIE)  # the forks read it alike


def read_data_section(path: StrPath) -> Section:
    section = Section(str(path), 1, "data")
    oddities = []
    for number, line in enumerate(read_lines(path, ".data file", 1), 1):
        code = _COMMENT.split(line, maxsplit=1)[0].strip()
        if code.startswith("["):
            raise DarknetError(f"{path}:{number}: {quoted(code)} belongs in a cfg. The order is DATA CFG WEIGHTS.")
        if code:
            oddities += section.add(decoded(code, path, number), number)
    if oddities and not section.options:
        raise DarknetError(f"{path}: there are no key=value lines, so this is not a .data file. Check the arguments.")
    warn_of([*oddities, *DataFile.unknown_keys(section)])
    return section
