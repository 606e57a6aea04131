"""Compute anchors for the .data file's `train` list, by k-means.

With a CFG, the size, the count and the units are that net's.
"""

import argparse

from ..cfg.dialects import ALEXEYAB
from ..cfg.graph import read_graph
from ..cfg.layers.heads import AnchoredHead
from .common import count, report

EXAMPLE = "obj.data yolov4-tiny-obj.cfg"
_MOST_ANCHORS = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA")
    add("cfg", nargs="?", metavar="CFG")
    add("-num_of_clusters", "--num_of_clusters", "--num", type=count(1, _MOST_ANCHORS), metavar="N", help="default: 9")
    add("-width", "--width", type=count(1), metavar="PIXELS", help="of the net's input (default: 416)")
    add("-height", "--height", type=count(1), metavar="PIXELS", help="default: 416")


def run(arguments: argparse.Namespace) -> int:
    from ..data.datafile import read_data_file
    from ..data.dataset import read_dataset
    from ..templates.anchors import fit_anchors

    graph = read_graph(arguments.cfg) if arguments.cfg else None
    head = graph.heads[-1] if graph and graph.heads else None
    if graph and not head:
        raise graph.layers[-1].problem("this net finds no boxes, so it has no anchors. Give another cfg, or none.")
    if head and not isinstance(head, AnchoredHead):
        raise head.problem("YOLOv1 has no anchors. Give another cfg, or none.")
    width = arguments.width or (graph.net.width if graph else 416)
    height = arguments.height or (graph.net.height if graph else 416)
    number = arguments.num_of_clusters or (head.num if head else 9)
    dialect = graph.dialect if graph else ALEXEYAB
    dataset = read_dataset(read_data_file(arguments.data).find("train"), head.classes if head else None, dialect)
    report(dataset.summary)

    anchors, fit = fit_anchors(dataset, number, width, height, graph)
    print(f"anchors = {anchors}\n avg IoU = {100 * fit:.2f} % ")
    return 0
