"""Report all the problems of a cfg, its weights and its data set.

The exit status is 1 if there are errors. What stops only training is an error with --data, and else a warning.
"""

import argparse

from ..cfg.dialects import DIALECTS
from ..errors import DarknetError, printable
from .common import count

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
    add("--only-classes", metavar="0,2", help="as for train: use only these classes of the labels")
    add("--dialect", choices=DIALECTS, help="which Darknet to follow (default: told from the files)")


def run(arguments: argparse.Namespace) -> int:
    from ..checks.project import check_project

    if arguments.sheet and not arguments.data:
        raise DarknetError("--sheet draws the training images. Give --data too.")
    result = check_project(
        arguments.cfg,
        arguments.data,
        arguments.weights,
        dialect=arguments.dialect,
        only_classes=arguments.only_classes,
        decode_all=arguments.decode,
        list_all=arguments.all,
    )
    if arguments.sheet:
        result.save_sheet(arguments.sheet, arguments.seed)
    print("\n".join(map(printable, result.lines())))
    return int(result.has_errors)


def _sheet_path(text: str) -> str:
    if not text.lower().endswith((".jpg", ".jpeg", ".png")):
        raise argparse.ArgumentTypeError(f"{text!r} does not end in .jpg or .png")
    return text
