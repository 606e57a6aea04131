"""Find objects in images, videos, cameras and streams.

One image or video file is also saved with its boxes, as predictions.jpg or predictions.mp4. For several, ask for
-out or --save. With a video among the inputs, results are printed as JSON Lines.
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import DarknetError
from ..io.outputs import OutputNames
from ..io.video.sources import find_inputs
from .common import add_dont_show, add_graph_options, add_inference_options, fraction, model_options, report, size

if TYPE_CHECKING:
    from ..inference.detector import Detector

EXAMPLE = "weights/yolov4-tiny.cfg weights/yolov4-tiny.weights weights/dog.jpg"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("cfg", metavar="CFG")
    add("weights", metavar="WEIGHTS")
    add(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="an image, a video, a folder, a quoted glob, a .txt list of paths, a camera's number, or a stream's URL",
    )
    add("-thresh", "--thresh", type=fraction, default=0.25, metavar="SCORE", help="report higher scores (default: .25)")
    add("--nms", type=fraction, default=0.45, metavar="IOU", help="most overlap with a better box (default: .45)")
    add(
        "-out", "--out", type=Path, metavar="FILE", help="write JSON in AlexeyAB's schema; JSON Lines for a .jsonl file"
    )
    add("--save", type=Path, metavar="DIR", help="save each input with its boxes here; for one video, also FILE.mp4")
    add("--names", metavar="FILE", help="class names, one a line (default: a .names file beside the model)")
    add("-ext_output", "--ext_output", "--ext-output", action="store_true", help="print each box's place, in pixels")
    add("--tile", action="store_true", help="find small objects in a large image, on overlapping tiles")
    add("--tile-size", type=size, metavar="WxH", help="of the smallest tiles, in pixels (default: the net's size)")
    add("--tile-overlap", type=fraction, metavar="SHARE", help="of a side that neighbours share (default: .25)")
    add_dont_show(parser)
    add_inference_options(parser)
    add_graph_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.tile and (stray := next((word for word in arguments.inputs if _is_tile_size(word)), None)):
        raise DarknetError(f"--tile takes no value. Write --tile-size {stray}.")
    images, videos = find_inputs(arguments.inputs)
    detector = _load(arguments)

    from .detecting import Job

    names = OutputNames([arguments.cfg, arguments.weights, detector.names_origin, *arguments.inputs, *images, *videos])
    Job(detector, images, videos, names, arguments.out, arguments.save, arguments.ext_output).run()
    return 0


def _is_tile_size(word: str) -> bool:
    return len(word) > 2 and word.replace("x", "", 1).isdecimal() and not Path(word).exists()


def _load(arguments: argparse.Namespace) -> "Detector":
    from ..inference.detector import Detector
    from ..inference.tiles import TiledDetector

    options = model_options(arguments) | {"names": arguments.names, "nms": arguments.nms}
    tiling = {"tile": arguments.tile_size, "overlap": arguments.tile_overlap}
    tiling = {name: value for name, value in tiling.items() if value is not None}
    kind = TiledDetector if arguments.tile or tiling else Detector
    detector = kind(arguments.cfg, arguments.weights, threshold=arguments.thresh, **options, **tiling)
    graph = detector.graph
    report(graph.dialect_line)
    report(f"Names: {detector.names_origin}")
    fitting = "letterboxed" if graph.letterbox else "stretched"
    if isinstance(detector, TiledDetector):
        fitting = f"tiles of {detector.tile[0]}x{detector.tile[1]} and larger, {fitting}"
    report(
        f"Input: {fitting} to {graph.input.width}x{graph.input.height}, on {detector.device} in {detector.precision}"
    )
    return detector
