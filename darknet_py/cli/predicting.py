"""What `detect` and `classify` share: their options, the lines about the model, and printing results."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ..errors import DarknetError
from .common import add_dont_show, add_graph_options, add_inference_options, model_options, report
from .darknet.flags import add_gpu_index
from .darknet.forks import FITTED
from .gpus import add_gpus

if TYPE_CHECKING:
    from ..inference.predictor import Predictor

P = TypeVar("P")


def add_model_and_inputs(parser: argparse.ArgumentParser, inputs_help: str) -> None:
    parser.usage = "%(prog)s CFG WEIGHTS INPUT... [options]\n       %(prog)s MODEL.onnx INPUT... [options]"
    parser.add_argument("model", metavar="MODEL", help="a .cfg and then its weights, or one `export --end-to-end` file")
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help=inputs_help)


def split_words(arguments: argparse.Namespace) -> tuple[list[str], list[str]]:
    """The model's one or two files, and the inputs."""
    from ..inference.loading import is_onnx

    if is_onnx(arguments.model):
        return [arguments.model], arguments.inputs
    weights, *inputs = arguments.inputs
    if not inputs:
        raise DarknetError(f"There is no input after {arguments.model} and {weights}. The order is CFG WEIGHTS INPUT.")
    return [arguments.model, weights], inputs


def add_shared_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-out", "--out", type=Path, metavar="FILE", help="write the results as JSON; JSON Lines for FILE.jsonl")
    add("--resume", action="store_true", help="continue an interrupted -out FILE.jsonl")
    add("--names", metavar="FILE", help="class names, one a line (default: a .names file beside the model)")
    add_dont_show(parser)
    add_gpu_index(parser)
    add_gpus(parser)
    add_inference_options(parser)
    add_graph_options(parser)


def model_maker(
    kind: Callable[..., P], files: list[str], arguments: argparse.Namespace, **options: Any
) -> Callable[..., P]:
    """Loads the model that the command line names, given `device=`. Other processes can call it too."""
    options |= model_options(arguments) | {"names": arguments.names}
    options.pop("device", None)
    return partial(kind, *files, **options)


def describe(predictor: "Predictor[Any]", tiles: str = "") -> None:
    size = f"{predictor.input.width}x{predictor.input.height}"
    report(predictor.dialect_line)
    report(f"Names: {predictor.names_origin}")
    report(f"Input: {tiles}{FITTED[predictor.fit]} to {size}, on {predictor.device} in {predictor.precision}")


def print_result(text: str) -> None:
    """At once, for a program that reads our output, and above the progress bar if there is one."""
    if "tqdm" in sys.modules and sys.stdout.isatty():
        sys.modules["tqdm"].tqdm.write(text)
    else:
        print(f"{text}\n", end="", flush=True)
