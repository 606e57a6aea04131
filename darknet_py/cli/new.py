"""Write a cfg and a .data file for your own classes, from a template.

It sets classes, filters, batch, subdivisions, max_batches and steps. With --pictures it also writes the lists
and computes the anchors. No file is overwritten.
"""

import argparse
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ..cfg.graph import Graph, read_graph
from ..errors import DarknetError, counted, printable
from .common import add_graph_options, count, report

if TYPE_CHECKING:
    from ..data.dataset import Dataset
    from ..templates.editing import Edit

EXAMPLE = "yolov4-tiny pets --classes cat,dog --pictures photos"
_BOXES_PER_ANCHOR = 5  # with fewer, the anchors would fit these boxes and no others


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("template", metavar="TEMPLATE", help="a detector's cfg, or the name of an official model")
    add("name", type=_stem, metavar="NAME", help="writes NAME.cfg, NAME.data and NAME.names; it may have a folder")
    add("--classes", "--names", metavar="A,B|FILE|N", help="default: from a names file among the images, or numbers")
    add("--pictures", metavar="DIR", help="a folder of labelled images, with its subfolders, or a list of them")
    add("--valid", metavar="DIR", help="the same for validation (default: val or valid subfolders, or else a tenth)")
    add("--max-batches", "--max_batches", type=count(10), metavar="N", help="default: 2,000 a class, and 6,000 or more")
    add_graph_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from ..templates import adapting, sources
    from ..templates.editing import Edit, edited
    from ..templates.project import Project, lines_file, read_back

    if not (arguments.pictures or (arguments.classes and not arguments.valid)):
        raise DarknetError("Give --pictures, a folder of labelled images, or only --classes, as in --classes cat,dog.")
    project = Project(arguments.name)
    project.require_free(("cfg", "data", "names"))
    template = read_graph(sources.find_template(arguments.template), dialect=arguments.dialect, size=arguments.size)
    if not template.heads:
        raise DarknetError(f"{template.path}: it has no head that finds boxes. Give a detector's cfg as the template.")
    names, lists = _names_and_lists(arguments, template)
    train = lists.get("train.txt")
    iterations = arguments.max_batches or adapting.usual_iterations(len(names), len(train or ()))
    edits = [
        *(Edit(template.net, key, getattr(template.net, key)) for key in ("width", "height")),
        *adapting.for_classes(template, len(names)),
        *adapting.for_batches(template),
        *adapting.for_schedule(template, iterations),
        *_anchor_edits(template, train),
    ]
    heading = f"# For {counted(len(names), 'class', 'classes')}, from {printable(Path(template.path).name)}."
    cfg = lines_file([f"{heading} The comments below are the template's.", ""]) + edited(template, edits)
    options = read_back(cfg, template).training
    data = project.data_file(len(names), has_valid=not train or "valid.txt" in lists)
    contents = {"cfg": cfg, "data": data, "names": lines_file(names)}
    contents |= {ending: project.list_file(dataset.images) for ending, dataset in lists.items()}
    project.write(contents)

    print("\n".join(printable(project.path(ending)) for ending in contents), flush=True)
    report(f"Set {iterations:,} iterations of {options.batch} images, in {counted(options.subdivisions, 'part')}.")
    if not train:
        report(f"List your images in {project.path('train.txt')} and {project.path('valid.txt')}, one on each line.")
    report(f"To train: python -m darknet_py train {shlex.join(str(project.path(end)) for end in ('data', 'cfg'))} -map")
    return 0


def _names_and_lists(arguments: argparse.Namespace, template: Graph) -> tuple[tuple[str, ...], dict[str, "Dataset"]]:
    from ..data.dataset import with_labels
    from ..templates import sources

    names = sources.given_names(arguments.classes) if arguments.classes else sources.names_among(arguments.pictures)
    lists = {}
    parts = sources.split_images(arguments.pictures, arguments.valid) if arguments.pictures else ()
    for part, images in zip(("train", "valid"), parts, strict=False):
        if images:
            dataset = with_labels(f"{arguments.pictures} ({part})", images, len(names or ()), template.dialect)
            lists[f"{part}.txt"] = dataset
            report(dataset.summary)
    highest = max((int(dataset.rows[:, 0].max(initial=0)) for dataset in lists.values()), default=0)
    return names or tuple(map(str, range(highest + 1))), lists


def _anchor_edits(template: Graph, train: "Dataset | None") -> Iterator["Edit"]:
    from ..templates.adapting import anchor_count, for_anchors

    number = anchor_count(template)
    if number and train and len(train.rows) >= _BOXES_PER_ANCHOR * number:
        from ..templates.anchors import fit_anchors

        anchors, fit = fit_anchors(train, number, template.net.width, template.net.height, template)
        report(f"Anchors: {anchors} (mean IoU {fit:.0%})")
        yield from for_anchors(template, anchors)
    elif number:
        report(f"Anchors: the template's, as it takes {_BOXES_PER_ANCHOR * number} labelled boxes to compute them.")


def _stem(text: str) -> Path:
    path = Path(text.removesuffix(".cfg").removesuffix(".data"))
    if text.endswith(("/", os.sep)) or path.name in ("", "..") or " #" in path.name or " ;" in path.name:
        raise argparse.ArgumentTypeError(f"{text!r} cannot name the files; write pets or projects/pets")
    return path
