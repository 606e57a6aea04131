"""Darknet's `detector demo`: find objects in a video, a camera or a stream. No window opens; Ctrl-C stops."""

import argparse
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from ...errors import DarknetError, printable
from ..common import count, report
from .forks import choose_fork
from .loading import add_detection_flags, add_model, load_with_flags

if TYPE_CHECKING:
    from ...results.detections import Detections

EXAMPLE = "obj.data obj.cfg obj.weights video.mp4 -dont_show -ext_output -out_filename result.avi"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add = parser.add_argument
    add("source", nargs="?", metavar="VIDEO", help="a file or a URL (default: the camera)")
    add("-c", type=count(0, 999), default=0, metavar="N", help="the camera's number (default: 0)")
    add_detection_flags(parser)
    add("-out_filename", "--out_filename", type=Path, metavar="FILE", help="save the video with its boxes")
    add("-json_file_output", "--json_file_output", type=Path, metavar="FILE", help="write the detections as JSON")
    add("-prefix", "--prefix", metavar="NAME", help="save each frame with its boxes, as NAME_00000001.jpg")
    add("-time_limit_sec", "--time_limit_sec", type=count(0), default=0, metavar="N", help="stop after this long")
    add("-benchmark", "--benchmark", action="store_true", help="print the frame rate, and no objects")


def run(arguments: argparse.Namespace) -> int:
    from ...inference.video import detect_video
    from ...io.outputs import OutputNames
    from ...io.video.sources import Source
    from ...results.formats import json_frame, json_results, shown
    from ..detecting import save_drawing, stopping_on_sigterm

    detector = load_with_flags(arguments, *choose_fork(arguments))
    source = arguments.source or arguments.c
    name, status, done = Source.of(source).name, 0, 0
    outputs = OutputNames([arguments.data, arguments.cfg, arguments.weights, arguments.source or ""])
    with ExitStack() as stack:
        json_path = arguments.json_file_output and outputs.for_results(arguments.json_file_output)
        add_json = stack.enter_context(json_results(json_path)) if json_path else None
        started = before = time.perf_counter()
        try:
            with stopping_on_sigterm(), closing(detect_video(detector, source, save=arguments.out_filename)) as results:
                for done, (frame, everything) in enumerate(results, 1):
                    found, now = shown(everything), time.perf_counter()
                    lines = [] if arguments.benchmark else _lines(found, arguments.ext_output)
                    pace = f"FPS:{1 / max(now - before, 1e-6):.1f} \t AVG_FPS:{done / (now - started):.1f}"
                    print("\n".join(["Objects:", "", *lines, "", pace]), flush=True)
                    before = now
                    if add_json:
                        add_json(json_frame(frame.number, name, found, frame.time))
                    if arguments.prefix:
                        save_drawing(found, frame.pixels, Path(f"{arguments.prefix}_{done:08}.jpg"))
                    if 0 < arguments.time_limit_sec < now - started:
                        break
        except KeyboardInterrupt:  # the usual end of a camera's run, so the results are kept
            report("Interrupted.")
            status = 130
        except DarknetError as error:
            if not done:
                raise
            report(f"error: {error}")  # the frames before a damaged one are kept too
            status = 1
    print("input video stream closed. ")
    return status


def _lines(found: "Detections", with_boxes: bool) -> Iterator[str]:
    """Unlike `detector test`, it has one line for all of a box's classes, and keeps the corner inside the frame."""
    by_box: dict[tuple[float, ...], list[str]] = {}
    found = found[found.class_id.argsort(kind="stable")]
    for name, score, box in zip(found.class_name, found.confidence.tolist(), found.xyxy.tolist(), strict=True):
        by_box.setdefault(tuple(box), []).append(f"{printable(name)}: {score:.0%} ")
    for (left, top, right, bottom), classes in sorted(by_box.items()):
        corner = f"left_x: {max(0, int(left)):4}   top_y: {max(0, int(top)):4}"
        place = f"\t({corner}   width: {right - left:4.0f}   height: {bottom - top:4.0f})"
        yield ", ".join(classes) + (place if with_boxes else "")
