"""Report all the problems of a cfg, its weights and its data set.

The exit status is 1 if there are errors. What stops only training is an error with --data, and else a warning.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ..cfg.dialects import DIALECTS
from ..cfg.graph import Graph
from ..errors import DarknetError, counted, printable
from ..io.outputs import OutputNames
from .common import count, report

if TYPE_CHECKING:
    from ..checks.cfg import Reading
    from ..checks.data import Survey
    from ..checks.findings import Findings

EXAMPLE = "obj.cfg --data obj.data --weights weights/yolov4-tiny.weights --sheet samples.jpg"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("cfg", metavar="CFG")
    add("--data", metavar="DATA", help="a .data file: checks its names, lists, labels and images")
    add("--weights", metavar="WEIGHTS")
    add("--sheet", type=_sheet_path, metavar="FILE", help="draw augmented training samples to this .jpg or .png")
    add("--seed", type=count(0), default=0, metavar="N", help="for other samples")
    add("--decode", action="store_true", help="decode every image (default: the first 1,000, and any that look cut)")
    add("--all", action="store_true", help="show every finding (default: ten of each kind)")
    add("--dialect", choices=DIALECTS, help="which Darknet to follow (default: told from the files)")


def run(arguments: argparse.Namespace) -> int:
    from ..checks.cfg import check_cfg
    from ..checks.findings import Findings
    from ..checks.training import check_training
    from ..checks.weights import check_weights

    if arguments.sheet and not arguments.data:
        raise DarknetError("--sheet draws the training images. Give --data too.")
    findings = Findings(arguments.all)
    on_untrainable = findings.error if arguments.data else findings.warning
    reading = check_cfg(arguments.cfg, arguments.weights, arguments.dialect, findings, on_untrainable)
    classes = _classes(reading, findings) if reading else None
    if reading:
        report(reading.graph.dialect_line)
        check_training(reading, findings, on_untrainable)
    is_trainable = not findings.counts["error"]
    if arguments.weights:
        check_weights(arguments.weights, reading, bool(arguments.data), findings)
    lines: list[str] = []
    if arguments.data:
        survey = _check_data(arguments, reading, classes, findings)
        lines += _tally(survey)
        if arguments.sheet and reading and is_trainable and "train" in survey.lists:
            with findings.attempt():
                _save_sheet(arguments, reading.graph, survey)
        elif arguments.sheet:
            report("No sheet is drawn until the cfg and the training list can be read.")
    print("\n".join(map(printable, [*lines, *findings.lines(), findings.summary])))
    return int(findings.counts["error"] > 0)


def _classes(reading: "Reading", findings: "Findings") -> int | None:
    """A detector's, if its heads agree."""
    heads = reading.graph.heads
    with findings.attempt():
        if heads and not any(reading.is_guessed(head, "classes") for head in heads):
            return reading.graph.classes
    return None


def _check_data(
    arguments: argparse.Namespace, reading: "Reading | None", classes: int | None, findings: "Findings"
) -> "Survey":
    from ..checks.data import check_data
    from ..checks.images import MOST_DECODED, image_problems

    graph = reading.graph if reading and (reading.is_sound or reading.graph.heads) else None
    survey = check_data(arguments.data, graph, classes, findings)
    images = survey.images
    with findings.attempt():
        for problem in image_problems(images, arguments.decode):
            findings.error(problem)
    if len(images) > MOST_DECODED and not arguments.decode:
        report(f"Of {counted(len(images), 'image')}, most were checked only at their ends. --decode decodes all.")
    return survey


def _tally(survey: "Survey") -> Iterator[str]:
    """Boxes for each class, or a classifier's images."""
    from ..data.dataset import Dataset

    lists, names = survey.lists, survey.names
    yield from (dataset.summary for dataset in lists.values())
    if lists and names:
        columns = [each.counts(len(names)) if isinstance(each, Dataset) else each.counts() for each in lists.values()]
        yield ""
        yield f"class{''.join(f'{key:>11}' for key in lists)}  name"
        for index, name in enumerate(names):
            yield f"{index:5}{''.join(f'{column[index]:11,}' for column in columns)}  {name}"
        yield ""


def _save_sheet(arguments: argparse.Namespace, graph: Graph, survey: "Survey") -> None:
    from PIL.PngImagePlugin import PngInfo

    from ..checks.sheet import draw_sheet
    from ..io.outputs import IMAGE_MARK
    from ..utils.files import writing

    path = OutputNames(survey.images).for_image(arguments.sheet)
    sheet, mark = draw_sheet(graph, survey.lists["train"], survey.names, arguments.seed), PngInfo()
    mark.add_text("Comment", IMAGE_MARK)
    with writing(path) as file:
        sheet.save(
            file, "PNG" if path.suffix.lower() == ".png" else "JPEG", quality=92, comment=IMAGE_MARK, pnginfo=mark
        )
    report(f"Saved {path}")


def _sheet_path(text: str) -> Path:
    if Path(text).suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise argparse.ArgumentTypeError(f"{text!r} does not end in .jpg or .png")
    return Path(text)
