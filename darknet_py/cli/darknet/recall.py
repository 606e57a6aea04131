"""Darknet's `detector recall`: how many labelled objects have a box of any class, image by image."""

import argparse
import sys

from ..common import add_device, add_graph_options

EXAMPLE = "obj.data yolov4-tiny-obj.cfg backup/yolov4-tiny-obj_best.weights"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name in ("data", "cfg", "weights"):
        parser.add_argument(name, metavar=name.upper())
    add_device(parser)
    add_graph_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from ...cfg.graph import read_graph
    from ...compat.engine import Engine
    from ...compat.recall import running_recall
    from ...data.datafile import read_data_file
    from ...weights import read_weights

    graph = read_graph(arguments.cfg, arguments.weights, dialect=arguments.dialect, size=arguments.size)
    dataset, _ = read_data_file(arguments.data).validation(graph)
    engine = Engine(graph, read_weights(arguments.weights, graph), arguments.device, None)
    for totals in running_recall(engine, dataset):
        images, objects = totals.images, max(1, totals.objects)
        print(
            f"{images - 1:5} {totals.recalled:5} {totals.objects:5}\tRPs/Img: {totals.proposals / images:.2f}\t"
            f"IOU: {totals.iou_sum / objects:.2%}\tRecall:{totals.recalled / objects:.2%}",
            file=sys.stderr,  # as in Darknet
        )
    return 0
