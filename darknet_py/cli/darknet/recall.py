"""Darknet's `detector recall`: how many labelled objects have a box of any class, image by image."""

import argparse
import sys

from ..common import add_device, add_graph_options

EXAMPLE = "obj.data yolov4-tiny-obj.cfg backup/yolov4-tiny-obj_best.weights"
_THRESHOLD, _NMS, _MIN_OVERLAP = 0.001, 0.4, 0.5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name in ("data", "cfg", "weights"):
        parser.add_argument(name, metavar=name.upper())
    add_device(parser)
    add_graph_options(parser)


def run(arguments: argparse.Namespace) -> int:
    import numpy as np

    from ...cfg.graph import read_graph
    from ...compat.engine import OBJECTNESS, NumpyEngine
    from ...data.datafile import read_data_file
    from ...io.images import to_pixels
    from ...ops.boxes import iou
    from ...ops.fit import STRETCH, fit_into
    from ...ops.nms import nms
    from ...ops.resample import resample_in_numpy
    from ...utils.prefetch import map_ahead
    from ...weights import read_weights

    graph = read_graph(arguments.cfg, arguments.weights, dialect=arguments.dialect, size=arguments.size)
    dataset, _ = read_data_file(arguments.data).validation(graph)
    engine = NumpyEngine(graph, read_weights(arguments.weights, graph), arguments.device, None)
    canvas = np.empty((1, graph.input.height, graph.input.width, graph.input.channels), np.float32)
    proposals = correct = total = 0
    overlap = 0.0
    for index, pixels in enumerate(map_ahead(lambda path: to_pixels(path, graph.input.channels), dataset.images)):
        fit_into(canvas[0], pixels, graph, STRETCH, resample_in_numpy)  # both forks stretch here
        rows = engine.likely_rows(engine.run(canvas.transpose(0, 3, 1, 2)), 0, _THRESHOLD)
        boxes = rows[nms(rows[:, :4], rows[:, OBJECTNESS], np.zeros(len(rows), np.int64), _NMS), :4]
        best = iou(dataset.labels(index)[:, None, 1:], boxes).max(1, initial=0)  # for each labelled object
        proposals, total = proposals + len(boxes), total + len(best)
        correct, overlap = correct + int((best > _MIN_OVERLAP).sum()), overlap + float(best.sum())
        print(
            f"{index:5} {correct:5} {total:5}\tRPs/Img: {proposals / (index + 1):.2f}\t"
            f"IOU: {overlap / max(1, total):.2%}\tRecall:{correct / max(1, total):.2%}",
            file=sys.stderr,  # as in Darknet
        )
    return 0
