"""A new project from a template: the cfg, the .data file, the names and the lists."""

import logging
import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..cfg.graph import Graph, read_graph
from ..data.dataset import Dataset
from ..data.importing.labelled_set import LabelledSet, read_labelled_set
from ..data.importing.source import CONVERTED_SUFFIX
from ..errors import DarknetError, counted, printable
from ..io.paths import is_windows_only
from ..utils.files import StrPath
from . import adapting, sources
from .anchors import fit_anchors
from .converted import write_converted
from .editing import Edit, edited
from .project import Project, lines_file, read_back

_BOXES_PER_ANCHOR = 5  # with fewer, the anchors would fit these boxes and no others
_notes = logging.getLogger(__name__)


class NewProject(NamedTuple):
    files: list[Path]
    next_steps: list[str]  # what to do to train it


def create_project(
    template: str,
    name: StrPath,
    *,
    dataset: str | None = None,
    pictures: str | None = None,
    valid: str | None = None,
    classes: str | None = None,
    max_batches: int | None = None,
    size: tuple[int, int] | None = None,
    dialect: str | None = None,
) -> NewProject:
    """Write NAME.cfg, NAME.data and so on, or else nothing. The keywords are the options of `new`."""
    if is_windows_only(os.fspath(name)):
        raise DarknetError(f"{name}: this is a Windows path. Give one on this machine.")
    project = Project(Path(os.path.expanduser(name)))
    project.require_free(("cfg", "data", "names"))
    graph = read_graph(sources.find_template(template), dialect=dialect, size=size)
    if not graph.heads:
        raise DarknetError(f"{graph.path}: it has no head that finds boxes. Give a detector's cfg as the template.")
    labelled = read_labelled_set(dataset, pictures, valid, classes, graph.dialect)
    cfg = _adapted_cfg(graph, len(labelled.names), labelled.splits.get("train"), max_batches)
    files = _write_converted(project, cfg, labelled) if labelled.is_converted else _write(project, cfg, labelled, None)
    return NewProject(files, list(_next_steps(project, graph, labelled)))


def _write(project: Project, cfg: bytes, labelled: LabelledSet, lists: dict[str, list[str]] | None) -> list[Path]:
    lists = lists or {split: each.images for split, each in labelled.splits.items()}
    keys = [key for key in lists if key != "test"] or ["train", "valid"]  # Darknet has no key for a test list
    contents = {"cfg": cfg, "data": project.data_file(len(labelled.names), keys), "names": lines_file(labelled.names)}
    contents |= {f"{key}.txt": project.list_file(images) for key, images in lists.items()}
    project.write(contents)
    return [project.path(ending) for ending in contents]


def _write_converted(project: Project, cfg: bytes, labelled: LabelledSet) -> list[Path]:
    ending = CONVERTED_SUFFIX.lstrip(".")
    project.require_free([ending, *(f"{split}.txt" for split in labelled.splits)])
    folder = project.path(ending)
    try:
        return [*_write(project, cfg, labelled, write_converted(labelled, folder)), folder]
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _next_steps(project: Project, template: Graph, labelled: LabelledSet) -> Iterator[str]:
    if not labelled.splits:
        yield f"List your images in {project.path('train.txt')} and {project.path('valid.txt')}, one on each line."
    files = [project.path("data"), project.path("cfg")]
    if start := sources.starting_weights(template):
        weights, model = start
        files.append(weights)
        if model:
            yield f"To get pretrained weights: darknet-py pull {model}"
    else:
        yield "No pretrained weights are known for this template. If you have some, give them after the cfg."
    options = ["-map"] if "valid" in labelled.splits or not labelled.splits else []
    options += ["-clear"] if start else []  # or weights that fit the new net exactly would count as a run to resume
    yield f"To train: darknet-py train {shlex.join([*map(str, files), *options])}"


def _adapted_cfg(template: Graph, classes: int, train: Dataset | None, max_batches: int | None) -> bytes:
    iterations = max_batches or adapting.usual_iterations(classes, len(train or ()))
    edits = [
        *(Edit(template.net, key, getattr(template.net, key)) for key in ("width", "height")),
        *adapting.for_classes(template, classes),
        *adapting.for_batches(template),
        *adapting.for_schedule(template, iterations),
        *_anchor_edits(template, train),
    ]
    heading = f"# For {counted(classes, 'class', 'classes')}, from {printable(Path(template.path).name)}."
    cfg = lines_file([f"{heading} The comments below are the template's.", ""]) + edited(template, edits)
    options = read_back(cfg, template).training
    _notes.info(f"Set {iterations:,} iterations of {options.batch} images, in {counted(options.subdivisions, 'part')}.")
    return cfg


def _anchor_edits(template: Graph, train: Dataset | None) -> Iterator[Edit]:
    count = adapting.anchor_count(template)
    if count and train and len(train.rows) >= _BOXES_PER_ANCHOR * count:
        anchors, fit = fit_anchors(train, count, template.net.width, template.net.height, template)
        _notes.info(f"Anchors: {anchors} (mean IoU {fit:.0%})")
        yield from adapting.for_anchors(template, anchors)
    elif count:
        _notes.info(f"Anchors: the template's, as it takes {_BOXES_PER_ANCHOR * count} labelled boxes to compute them.")
