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
    import torch

    from ...cfg.graph import read_graph
    from ...compat.engine import Engine
    from ...data.datafile import read_data_file
    from ...io.images import to_pixels
    from ...nn.layers.heads import OBJECTNESS
    from ...ops.boxes import iou
    from ...ops.nms import nms
    from ...ops.resize import to_batch
    from ...utils.prefetch import map_ahead
    from ...weights import read_weights

    graph = read_graph(arguments.cfg, arguments.weights, dialect=arguments.dialect, size=arguments.size)
    graph = graph.with_net_keys(letter_box=0)  # both forks stretch here
    dataset, _ = read_data_file(arguments.data).validation(graph)
    engine = Engine(graph, read_weights(arguments.weights, graph), arguments.device, None)
    proposals = correct = total = 0
    overlap = 0.0
    for index, pixels in enumerate(map_ahead(lambda path: to_pixels(path, graph.input.channels), dataset.images)):
        rows = torch.from_numpy(engine.likely_rows(engine.run(to_batch([pixels], graph)[0]), 0, _THRESHOLD))
        boxes = rows[nms(rows[:, :4], rows[:, OBJECTNESS], torch.zeros(len(rows), dtype=torch.long), _NMS), :4]
        best = iou(torch.from_numpy(dataset.labels(index)[:, None, 1:]), boxes).numpy().max(1, initial=0)
        proposals, total = proposals + len(boxes), total + len(best)
        correct, overlap = correct + int((best > _MIN_OVERLAP).sum()), overlap + float(best.sum())
        print(
            f"{index:5} {correct:5} {total:5}\tRPs/Img: {proposals / (index + 1):.2f}\t"
            f"IOU: {overlap / max(1, total):.2%}\tRecall:{correct / max(1, total):.2%}",
            file=sys.stderr,  # as in Darknet
        )
    return 0
