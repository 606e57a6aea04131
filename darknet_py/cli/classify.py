"""Tell what images show, with a classifier."""

import argparse
import json
import time
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import DarknetError, printable
from ..io.inputs import find_images
from ..io.outputs import OutputNames
from .common import add_dont_show, add_graph_options, add_inference_options, count, model_options, report

if TYPE_CHECKING:
    from ..inference.classifier import Classifier
    from ..results.classification import Classification

EXAMPLE = "darknet19.cfg darknet19.weights dog.jpg --names imagenet.shortnames.list"
_FITTED = {"letterbox": "letterboxed", "crop": "centre-cropped", "stretch": "stretched"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("cfg", metavar="CFG")
    add("weights", metavar="WEIGHTS")
    add("inputs", nargs="+", metavar="INPUT", help="an image, a folder, a quoted glob, or a .txt list of paths")
    add("-top", "--top", "-t", type=count(1), default=5, metavar="N", help="classes for each image (default: 5)")
    add("-out", "--out", type=Path, metavar="FILE", help="write the classes as JSON; JSON Lines for a .jsonl file")
    add("--names", metavar="FILE", help="class names, one a line (default: a .names file beside the model)")
    add("--fit", choices=_FITTED, help="how images become the net's size (default: as the dialect predicts)")
    add("--leaves", metavar="FILE", help="with a class tree, choose only among these, one a line")
    add_dont_show(parser)
    add_inference_options(parser)
    add_graph_options(parser)


def run(arguments: argparse.Namespace) -> int:
    paths = find_images(arguments.inputs)

    from ..inference.classifier import Classifier

    options = {name: getattr(arguments, name) for name in ("names", "top", "fit", "leaves")}
    classifier = Classifier(arguments.cfg, arguments.weights, **options, **model_options(arguments))
    describe(classifier)
    inputs = [arguments.cfg, arguments.weights, classifier.names_origin, arguments.leaves, *arguments.inputs, *paths]
    out = arguments.out and OutputNames(filter(None, inputs)).for_results(arguments.out)
    started = time.perf_counter()
    done = _classify(classifier, paths, out)
    if len(paths) > 1:
        seconds = time.perf_counter() - started
        report(f"Classified {done:,} of {len(paths):,} in {seconds:.1f} s ({done / seconds:.1f} a second).")
    if done < len(paths):
        raise DarknetError(f"{len(paths) - done:,} of {len(paths):,} images could not be read; they are named above.")
    return 0


def describe(classifier: "Classifier") -> None:
    size = f"{classifier.graph.input.width}x{classifier.graph.input.height}"
    report(classifier.graph.dialect_line)
    report(f"Names: {classifier.names_origin}")
    report(f"Input: {_FITTED[classifier.fit]} to {size}, on {classifier.device} in {classifier.precision}")


def _classify(classifier: "Classifier", paths: list[str], out: Path | None) -> int:
    """Print and save the results, and return how many images were read."""
    from tqdm import tqdm

    from ..results.formats import json_results

    def on_error(error: DarknetError) -> None:
        if len(paths) == 1:
            raise error
        report(f"error: {error}")

    done = 0
    bar = tqdm(total=len(paths), unit=" images", leave=False, disable=len(paths) == 1 or None)
    with bar, json_results(out) if out else nullcontext() as save:
        for index, _, result in classifier.stream_files(paths, on_error):
            tqdm.write("\n".join([f"{printable(paths[index])}:", *_text_lines(result)]))
            if save:
                save(_json_line(index + 1, paths[index], result))
            bar.update(index + 1 - bar.n)
            done += 1
        if not done:  # raised here, so that an earlier run's results stay
            raise DarknetError(f"None of the {len(paths):,} images could be read; they are named above.")
    return done


def _text_lines(result: "Classification") -> Iterator[str]:
    for name, confidence in zip(result.class_name, result.confidence.tolist(), strict=True):
        yield f"{confidence:6.2%}: {printable(name)}"


def _json_line(frame_id: int, filename: str, result: "Classification") -> str:
    """As `detect` writes an image, without the boxes."""
    rows = zip(result.class_id.tolist(), result.class_name, result.confidence.tolist(), strict=True)
    objects = [{"class_id": index, "name": name, "confidence": round(score, 6)} for index, name, score in rows]
    return json.dumps({"frame_id": frame_id, "filename": filename, "objects": objects})
