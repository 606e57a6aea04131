"""Write a cfg and a .data file for your own classes, from a template.

It sets classes, filters, batch, subdivisions, max_batches and steps. With --pictures it also writes the lists
and computes the anchors. No file is overwritten.
"""

import argparse
import os
import shlex
from pathlib import Path

from ..errors import printable
from .common import add_graph_options, count, report

EXAMPLE = "yolov4-tiny pets --classes cat,dog --pictures photos"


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
    from ..templates.creating import create_project

    keywords = ("classes", "pictures", "valid", "max_batches", "size", "dialect")
    files = create_project(arguments.template, arguments.name, **{key: getattr(arguments, key) for key in keywords})
    print("\n".join(map(printable, files)), flush=True)
    report(f"To train: darknet-py train {shlex.join(map(str, files[1::-1]))} -map")
    return 0


def _stem(text: str) -> Path:
    path = Path(text.removesuffix(".cfg").removesuffix(".data"))
    if text.endswith(("/", os.sep)) or path.name in ("", "..") or " #" in path.name or " ;" in path.name:
        raise argparse.ArgumentTypeError(f"{text!r} cannot name the files; write pets or projects/pets")
    return path
