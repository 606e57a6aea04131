"""Options and messages that several commands share."""

import argparse
import re
import sys

from ..cfg.dialects import DIALECTS
from ..errors import printable


def report(message: str) -> None:
    """One line on stderr, above the progress bar if one is showing."""
    if "tqdm" in sys.modules:
        sys.modules["tqdm"].tqdm.write(printable(message), sys.stderr)
    else:
        print(printable(message), file=sys.stderr)


def add_graph_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dialect", choices=DIALECTS, help="which Darknet to follow (default: told from the files)")
    parser.add_argument("--size", type=_size, metavar="WxH", help="input size in place of the cfg's: 608 or 640x352")


def _size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([1-9][0-9]{0,5})(?:x([1-9][0-9]{0,5}))?", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size; write 608 or 640x352")
    return int(match[1]), int(match[2] or match[1])
