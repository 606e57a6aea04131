"""Find objects in pictures.

One picture is also saved with its boxes, as predictions.jpg. For several, ask for -out or --save.
"""

import argparse
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import DarknetError, printable
from ..files import writing
from ..inputs import find_pictures
from ..outputs import PICTURE_MARK, OutputNames
from .common import add_dont_show, add_graph_options, add_inference_options, fraction, report

if TYPE_CHECKING:
    from ..detections import Detections
    from ..engine.detector import Detector
    from ..images import Pixels

EXAMPLE = "weights/yolov4-tiny.cfg weights/yolov4-tiny.weights weights/dog.jpg"
_JPEG_QUALITY = 92


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("cfg", metavar="CFG")
    add("weights", metavar="WEIGHTS")
    add("inputs", nargs="+", metavar="INPUT", help="a picture, a folder, a quoted glob, or a .txt list of paths")
    add(
        "-thresh",
        "--thresh",
        type=fraction,
        default=0.25,
        metavar="SCORE",
        help="report scores over this (default: .25)",
    )
    add(
        "--nms",
        type=fraction,
        default=0.45,
        metavar="IOU",
        help="drop boxes that overlap a better one more (default: .45)",
    )
    add("-out", "--out", type=Path, metavar="FILE", help="write the detections as JSON, in AlexeyAB's schema")
    add("--save", type=Path, metavar="DIR", help="save each picture with its boxes in this folder")
    add("--names", metavar="FILE", help="class names, one a line (default: a .names file beside the model)")
    add("-ext_output", "--ext_output", "--ext-output", action="store_true", help="print each box's place, in pixels")
    add_dont_show(parser)
    add_inference_options(parser)
    add_graph_options(parser)


def run(arguments: argparse.Namespace) -> int:
    paths = find_pictures(arguments.inputs)
    detector = _load(arguments)
    names = OutputNames([arguments.cfg, arguments.weights, detector.names_origin, *arguments.inputs, *paths])
    started = time.perf_counter()
    done = _process(arguments, detector, paths, names)
    if len(paths) > 1:
        seconds = time.perf_counter() - started
        report(f"{done:,} pictures in {seconds:.1f} s ({done / seconds:.1f} a second).")
    if done < len(paths):
        raise DarknetError(f"{len(paths) - done:,} of {len(paths):,} pictures could not be read; they are named above.")
    return 0


def _load(arguments: argparse.Namespace) -> "Detector":
    from ..engine.detector import Detector

    options = {name: getattr(arguments, name) for name in ("names", "dialect", "device", "precision", "size", "nms")}
    detector = Detector(arguments.cfg, arguments.weights, threshold=arguments.thresh, **options)
    graph = detector.graph
    report(graph.dialect_line)
    report(f"Names: {detector.names_origin}")
    fitting = "letterboxed" if graph.letterbox else "stretched"
    report(
        f"Input: {fitting} to {graph.input.width}x{graph.input.height}, on {detector.device} in {detector.precision}"
    )
    return detector


def _process(arguments: argparse.Namespace, detector: "Detector", paths: list[str], names: OutputNames) -> int:
    """Print and save the results, and return how many pictures were read."""
    from tqdm import tqdm

    from ..formats import JsonFrames, shown, text_lines

    def on_error(error: DarknetError) -> None:
        if is_single:
            raise error
        report(f"error: {error}")

    is_single = len(paths) == 1
    done = 0
    with ExitStack() as stack:
        frames = None
        if arguments.out:
            frames = stack.enter_context(
                closing(JsonFrames(stack.enter_context(writing(names.for_results(arguments.out)))))
            )
        bar = stack.enter_context(tqdm(total=len(paths), unit=" pictures", leave=False, disable=is_single or None))
        for index, pixels, everything in detector.stream_files(paths, on_error):
            number, path, found = index + 1, paths[index], shown(everything)
            tqdm.write("\n".join([f"{printable(path)}: {len(found)} found", *text_lines(found, arguments.ext_output)]))
            if frames:
                frames.add(number, path, found)
            if arguments.save or is_single:
                target = _save_drawing(found, pixels, path, arguments.save, names)
                if is_single:
                    report(f"Saved {target}")
            bar.update(number - bar.n)
            done += 1
    return done


def _save_drawing(found: "Detections", pixels: "Pixels", source: str, folder: Path | None, names: OutputNames) -> Path:
    if folder:
        target = names.for_picture(folder / f"{Path(source).stem}.jpg")
    else:
        target = names.for_picture(Path("predictions.jpg"), replace_any=True)  # Darknet's own scratch name
    with writing(target) as file:
        found.draw(pixels).save(file, "JPEG", quality=_JPEG_QUALITY, comment=PICTURE_MARK)
    return target
