"""Write a model as ONNX, checked against the plain network.

The input is `images`: float, N x C x H x W, RGB in 0..1. A detector's outputs are `boxes` (N x M x 4: relative cx, cy,
w, h) and `scores` (N x M x classes). Any other net has one, `output`.
"""

import argparse
from pathlib import Path

from ..cfg.graph import Graph, read_graph
from ..errors import DarknetError, printable
from ..io.names import choose_names
from .common import add_graph_options, fraction, report

EXAMPLE = "cfgs/yolov4-tiny.cfg weights/yolov4-tiny.weights yolov4-tiny.onnx"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cfg", metavar="CFG")
    parser.add_argument("weights", metavar="WEIGHTS")
    parser.add_argument("out", metavar="OUT.onnx")
    parser.add_argument("--names", metavar="FILE", help="class names for the metadata (default: as detect chooses)")
    parser.add_argument(
        "--nms",
        nargs="?",
        const=0.45,
        type=fraction,
        metavar="OVERLAP",
        help="add the output `detections`: rows of image, class, score, cx, cy, w, h after NMS (overlap: 0.45)",
    )
    parser.add_argument("-thresh", "--thresh", type=fraction, help="with --nms: the score to exceed (default: 0.25)")
    parser.add_argument("--precision", choices=("fp32", "int8"), default="fp32", help="int8 needs --calibration")
    parser.add_argument("--calibration", metavar="DIR", help="for int8: a folder or list of typical images")
    add_graph_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if Path(arguments.out).suffix.lower() != ".onnx":  # nor then can it be the cfg or the weights
        raise DarknetError(f"{arguments.out}: the output's name must end in .onnx. Give CFG WEIGHTS OUT.onnx.")
    if arguments.nms is None and arguments.thresh is not None:
        raise DarknetError("--thresh is a setting of the NMS in the file. Add --nms.")
    graph = read_graph(arguments.cfg, arguments.weights, dialect=arguments.dialect, size=arguments.size)
    report(graph.dialect_line)
    error, agreement = _export(graph, _names(graph, arguments), arguments)
    print(printable(f"Wrote {arguments.out}. {agreement or f'It matches the network to {error:.1e}.'}"))
    return 0


def _names(graph: Graph, arguments: argparse.Namespace) -> tuple[str, ...] | None:
    if not (graph.heads or graph.output_layer.shape[1:] == (1, 1) or arguments.names):
        return None
    classes = graph.classes if graph.heads else graph.output_layer.shape.channels
    names, origin = choose_names(arguments.names, classes, arguments.cfg, arguments.weights, graph.is_classifier)
    report(f"Names: {origin}")
    return names


def _export(graph: Graph, names: tuple[str, ...] | None, arguments: argparse.Namespace) -> tuple[float, str]:
    from ..export.calibration import require_int8_with_calibration
    from ..export.model import export_onnx
    from ..nn.network import Network
    from ..weights import read_valid_weights

    require_int8_with_calibration(arguments.precision, arguments.calibration is not None)
    weights = read_valid_weights(arguments.weights, graph)
    threshold = 0.25 if arguments.thresh is None else arguments.thresh
    return export_onnx(
        Network(graph, weights),
        arguments.out,
        names=names,
        nms=arguments.nms,
        threshold=threshold,
        calibration=arguments.calibration,
    )
