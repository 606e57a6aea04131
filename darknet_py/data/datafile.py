"""A .data file as the jobs use it: its lists, labels and names, read for a given net."""

import glob
import os
import posixpath
from collections.abc import Sequence

from ..cfg.dialects import ALEXEYAB, PJREDDIE
from ..cfg.graph import Graph
from ..cfg.spec import spec
from ..errors import DarknetError, counted, did_you_mean, quoted, warn
from ..io.inputs import find_images
from ..io.lists import MAX_MEGABYTES, Entry, ImageList, read_list
from ..io.names import fit_names, read_names
from ..io.paths import plain_path
from ..io.yaml_files import MAX_CLASSES, YAML_SUFFIXES
from ..utils.files import StrPath, read_lines
from .data_keys import DataKeys, read_data_section
from .dataset import Dataset, existing_images, read_dataset
from .faults import Faults, OnFaults

ClassChoice = str | Sequence[str | int]  # as "0,2", "car,bus" or [0, 2]


@spec
class DataFile(DataKeys):
    only_classes: ClassChoice | None = None  # the labels' classes that become the net's 0, 1, ...

    def image_list(self, which: str) -> ImageList:
        """`which` is "train" or "valid". A folder will do in place of a list."""
        path = self.find(which)
        if os.path.isdir(path):
            images = find_images([os.path.join(glob.escape(path), "**")])
            return ImageList(path, "", [Entry(number, image, image) for number, image in enumerate(images, 1)])
        return read_list(path, self.base() or "", self.section.path)

    def images(self, which: str) -> list[str]:
        listed = self.image_list(which)
        faults = Faults(listed.path)
        images = existing_images(listed, faults)
        faults.settle()
        return images

    def dataset(self, which: str, graph: Graph | None, on_faults: OnFaults = Faults.settle) -> Dataset:
        """A list's images with their labels. Without a net, any class is allowed."""
        return self._labelled(self.image_list(which), graph, on_faults)

    def validation(self, graph: Graph, on_faults: OnFaults = Faults.settle) -> tuple[Dataset, Dataset | None]:
        """The `valid` images, and the boxes in them that are neither hits nor misses."""
        if (self.class_map and graph.tree) or any("map" in head.section.options for head in graph.heads):
            section = next((head.section for head in graph.heads if "map" in head.section.options), self.section)
            raise DarknetError(
                f"{section.place('map')}: mAP through a class map is not supported. "
                "Label the images with the net's own classes, and remove this line."
            )
        listed = self.image_list("valid")
        dataset = self._labelled(listed, graph, on_faults)
        return dataset, self._labelled(self._difficult_list(listed), graph, on_faults) if self.difficult else None

    def names(self, graph: Graph) -> tuple[str, ...] | None:
        """One for each class of a detector, or None if the .data file leads to none."""
        self.compare_classes(graph.classes, graph.path)
        if not (path := self.side_file("names")):
            return None
        try:
            names = read_names(path)
        except DarknetError as error:
            warn(f"{error} The job goes on without it.")
            return None
        if self.only_classes and len(names) > max(chosen := self._chosen_classes(graph)):
            return tuple(names[index] for index in chosen)
        return fit_names(names, graph.classes, path, graph.path)

    def compare_classes(self, classes: int, cfg: str) -> None:
        """Darknet takes the count from the cfg, so a stale `classes=` here is common and does no harm."""
        if self.classes not in (0, classes) and not self.only_classes:
            count = counted(classes, "class", "classes")
            warn(f"{self.section.place('classes')}: classes={self.classes}, but {cfg} has {count}, and that counts.")

    def _labelled(self, listed: ImageList, graph: Graph | None, on_faults: OnFaults) -> Dataset:
        dialect = graph.dialect if graph else ALEXEYAB
        if self.only_classes:
            chosen = self._chosen_classes(graph)
            return read_dataset(listed, None, dialect, on_faults).with_only(chosen)
        if graph:
            self.compare_classes(graph.classes, graph.path)
        return read_dataset(listed, graph.label_classes if graph else None, dialect, on_faults)

    def _chosen_classes(self, graph: Graph | None) -> list[int]:
        given = self.only_classes or ()
        words = [str(word).strip() for word in (given.split(",") if isinstance(given, str) else given)]
        names = () if all(map(str.isdecimal, words)) else read_names(self.find("names"))
        for word in words:
            if word not in names and not (word.isdecimal() and float(word) < MAX_CLASSES):
                raise DarknetError(f"--only-classes: there is no class {quoted(word)}.{did_you_mean(word, names)}")
        chosen = list(dict.fromkeys(names.index(word) if word in names else int(word) for word in words))
        if graph and len(chosen) != graph.label_classes:
            raise DarknetError(
                f"--only-classes names {counted(len(chosen), 'class', 'classes')}, but {graph.path} has "
                f"classes={graph.label_classes}. Name that many, or make a cfg for them with `darknet-py new`."
            )
        return chosen

    def _difficult_list(self, valid: ImageList) -> ImageList:
        """Its lines pair with those of `valid`. Only their labels need to exist, as AlexeyAB's script makes them."""
        path = self.find("difficult")
        lines = [line for line in read_lines(path, "list of images", MAX_MEGABYTES) if line and line[0] != "#"]
        if len(lines) != len(valid.entries):
            raise DarknetError(f"{path}: give it one line for each of the {len(valid.entries):,} in {valid.path}.")
        entries = []
        for line, partner in zip(lines, valid.entries, strict=True):
            folder, name = posixpath.split(plain_path(line))
            if partner.found and folder == posixpath.dirname(plain_path(partner.written)):
                entries.append(partner._replace(found=os.path.join(os.path.dirname(partner.found), name)))
            elif partner.found:
                entries.append(partner._replace(found=os.path.join(valid.base, folder, name)))
        return ImageList(path, valid.base, entries)


def read_data_file(path: StrPath, only_classes: ClassChoice | None = None) -> DataFile:
    if os.fspath(path).lower().endswith(YAML_SUFFIXES):
        raise DarknetError(
            f"{path}: this is not a .data file. Make one with `darknet-py new TEMPLATE NAME --dataset {path}`."
        )
    return DataFile.read(read_data_section(path), PJREDDIE, only_classes=only_classes)  # the forks read it alike
