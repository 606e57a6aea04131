"""Find objects in images, videos, cameras and streams.

One image or video file is also saved with its boxes, as predictions.jpg or predictions.mp4. For several, ask for
-out or --save. With a video among the inputs, results are printed as JSON Lines.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import DarknetError, printable
from .common import fraction, size
from .predicting import add_model_and_inputs, add_shared_options, describe, model_maker, print_result, split_words

if TYPE_CHECKING:
    from ..inference.detector import Detector
    from ..inference.job import Item
    from ..results.detections import Detections

EXAMPLE = "weights/yolov4-tiny.cfg weights/yolov4-tiny.weights weights/dog.jpg"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_model_and_inputs(parser, "an image, a video, a folder, a quoted glob, a .txt list, a camera's number, or a URL")
    add("-thresh", "--thresh", type=fraction, metavar="SCORE", help="report higher scores (default: .25)")
    add("--nms", type=fraction, metavar="IOU", help="most overlap with a better box (default: .45)")
    add("--classes", metavar="car,bus", help="keep only these classes, by name or number")
    add("--agnostic-nms", action="store_true", help="one box for each object: a better box of any class counts")
    add("--save", type=Path, metavar="DIR", help="save each input with its boxes here; for one, also FILE.jpg or .mp4")
    add("--track", action="store_true", help="give each object in a video a lasting id, and count the objects")
    add("--save-labels", action="store_true", help="write a Darknet label file for each image that has none")
    add("--overwrite-labels", action="store_true", help="with --save-labels, replace existing labels too")
    add("-ext_output", "--ext_output", "--ext-output", action="store_true", help="print each box's place, in pixels")
    add("--tile", action="store_true", help="find small objects in a large image, on overlapping tiles")
    add("--tile-size", type=size, metavar="WxH", help="of the smallest tiles, in pixels (default: the net's size)")
    add("--tile-overlap", type=fraction, metavar="SHARE", help="of a side that neighbours share (default: .25)")
    add_shared_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.tile and (stray := next((word for word in arguments.inputs if _is_tile_size(word)), None)):
        raise DarknetError(f"--tile takes no value. Write --tile-size {stray}.")
    if arguments.overwrite_labels and not arguments.save_labels:
        raise DarknetError("--overwrite-labels goes with --save-labels. Add that too.")

    from ..inference import sharding
    from ..inference.detection_job import DetectionJob
    from ..inference.labelling import Labeller
    from ..io.outputs import Outputs
    from ..io.video.sources import find_inputs

    if sharding.is_torchrun_worker():
        return sharding.serve_torchrun()
    model_files, inputs = split_words(arguments)
    images, videos = find_inputs(inputs)
    make_detector = _detector_maker(model_files, arguments)
    prints_json = videos and not arguments.ext_output
    with sharding.Workers(arguments.gpus, arguments.device, torchrun=True) as workers:
        detector = make_detector(device=workers.device)
        tile = getattr(detector, "tile", None)
        describe(detector, "tiles of {}x{} and larger, ".format(*tile) if tile else "")
        DetectionJob(
            predictor=detector,
            images=images,
            videos=videos,
            outputs=Outputs([*model_files, arguments.names, *images, *videos]),
            out=arguments.out,
            resume=arguments.resume,
            save=arguments.save,
            labeller=Labeller(arguments.overwrite_labels, with_names=True) if arguments.save_labels else None,
            track=arguments.track,
            workers=workers,
            make_predictor=make_detector,
        ).run(lambda item: print_result(item.json if prints_json else _text(item, arguments.ext_output)))
    return 0


def _text(item: "Item[Detections]", with_boxes: bool) -> str:
    from ..results.formats import text_lines

    place = "" if item.time is None else f", frame {item.number} at {item.time:.3f} s"
    return "\n".join([f"{printable(item.name)}{place}: {len(item.result)} found", *text_lines(item.result, with_boxes)])


def _is_tile_size(word: str) -> bool:
    return len(word) > 2 and word.replace("x", "", 1).isdecimal() and not Path(word).exists()


def _detector_maker(model_files: list[str], arguments: argparse.Namespace) -> Callable[..., "Detector"]:
    from ..inference.detector import Detector
    from ..inference.tiles import TiledDetector

    tiling = {"tile": arguments.tile_size, "overlap": arguments.tile_overlap}
    tiling = {name: value for name, value in tiling.items() if value is not None}
    kind = TiledDetector if arguments.tile or tiling else Detector
    options = {name: getattr(arguments, name) for name in ("nms", "classes", "agnostic_nms")}
    return model_maker(kind, model_files, arguments, threshold=arguments.thresh, **options, **tiling)
