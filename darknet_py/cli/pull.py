"""Download an official model: its cfg, class names and weights."""

import argparse
from pathlib import Path

from ..errors import DarknetError, did_you_mean, printable, warn
from ..zoo.catalog import ZOO
from .common import report

EXAMPLE = "yolov4-tiny dog"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="+", metavar="NAME", help=f"{', '.join(ZOO)} (a sample photo)")
    parser.add_argument("--to", type=Path, default=Path("weights"), metavar="DIR", help="where to (default: weights)")
    parser.add_argument("--mirror", metavar="URL", help="fetch URL/NAME.cfg, URL/NAME.names, ... instead")


def run(arguments: argparse.Namespace) -> int:
    from ..zoo.download import download, is_intact

    for name in arguments.names:
        if name not in ZOO:
            raise DarknetError(f"There is no model {name!r}. Choose from {', '.join(ZOO)}.{did_you_mean(name, ZOO)}")
    for name in arguments.names:
        for suffix, remote in ZOO[name].items():
            path = arguments.to.expanduser() / (name + suffix)
            if arguments.mirror:
                remote = remote._replace(urls=(f"{arguments.mirror.rstrip('/')}/{path.name}",))
            if not path.exists():
                download(remote, path)
            elif is_intact(path, remote):
                report(f"{path} is already there.")
            elif suffix not in (".cfg", ".names"):
                raise DarknetError(f"{path}: exists, but is not the official file. Move or delete it, and pull again.")
            else:
                warn(f"{path}: differs from the official file, and is kept. Delete it to get the official one.")
            print(printable(path))
    return 0
