"""A new project from a template: the cfg, the .data file, the names and the lists."""

import logging
from collections.abc import Iterator
from pathlib import Path

from ..cfg.graph import Graph, read_graph
from ..data.dataset import Dataset, with_labels
from ..data.faults import Faults
from ..errors import DarknetError, counted, printable
from . import adapting, sources
from .anchors import fit_anchors
from .editing import Edit, edited
from .project import Project, lines_file, read_back

_BOXES_PER_ANCHOR = 5  # with fewer, the anchors would fit these boxes and no others
_notes = logging.getLogger(__name__)


def create_project(
    template: str,
    name: Path,
    *,
    classes: str | None = None,
    pictures: str | None = None,
    valid: str | None = None,
    max_batches: int | None = None,
    size: tuple[int, int] | None = None,
    dialect: str | None = None,
) -> list[Path]:
    """Write NAME.cfg, NAME.data and so on, and return their paths. The keywords are the options of `new`."""
    if not (pictures or (classes and not valid)):
        raise DarknetError("Give --pictures, a folder of labelled images, or only --classes, as in --classes cat,dog.")
    project = Project(name)
    project.require_free(("cfg", "data", "names"))
    graph = read_graph(sources.find_template(template), dialect=dialect, size=size)
    if not graph.heads:
        raise DarknetError(f"{graph.path}: it has no head that finds boxes. Give a detector's cfg as the template.")
    names = sources.given_names(classes) if classes else sources.names_among(pictures or "")
    lists = {}
    for part, images in zip(
        ("train", "valid"), sources.split_images(pictures, valid) if pictures else (), strict=False
    ):
        if images:
            faults = Faults(f"{pictures} ({part})")
            lists[f"{part}.txt"] = with_labels(images, len(names or ()), graph.dialect, faults)
            faults.settle()
            _notes.info(lists[f"{part}.txt"].summary)
    highest = max((int(dataset.rows[:, 0].max(initial=0)) for dataset in lists.values()), default=0)
    names = names or tuple(map(str, range(highest + 1)))
    train = lists.get("train.txt")
    contents = {
        "cfg": _adapted_cfg(graph, len(names), train, max_batches),
        "data": project.data_file(len(names), has_valid=not train or "valid.txt" in lists),
        "names": lines_file(names),
        **{ending: project.list_file(dataset.images) for ending, dataset in lists.items()},
    }
    project.write(contents)
    if not train:
        _notes.info("List your images in %s and %s, one on each line.", *map(project.path, ("train.txt", "valid.txt")))
    return [project.path(ending) for ending in contents]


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
