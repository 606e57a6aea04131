"""Measure a classifier's top-1 and top-5 accuracy on the .data file's `valid` list."""

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..errors import printable
from .common import add_dont_show, add_graph_options, add_inference_options, count, model_options

if TYPE_CHECKING:
    from ..metrics.accuracy import ClassifierEvaluation

EXAMPLE = "pets.data pets.cfg backup/pets_best.weights"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA")
    add("cfg", metavar="CFG")
    add("weights", metavar="WEIGHTS")
    add("-top", "--top", type=count(1), metavar="N", help="guesses for the second figure (default: top= in DATA, or 5)")
    add_dont_show(parser)
    add_inference_options(parser)
    add_graph_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from ..metrics.evaluation import evaluate_classifier

    options = model_options(arguments)
    result = evaluate_classifier(arguments.data, arguments.cfg, arguments.weights, top=arguments.top, **options)
    print("\n".join(_table(result)))
    last_image = len(result.ranks) - 1  # Darknet prints such a line for each image
    print(f"\n{last_image}: top 1: {result.accuracy:f}, top {result.top}: {result.within(result.top):f}", flush=True)
    return 0


def _table(result: "ClassifierEvaluation") -> Iterator[str]:
    names = [printable(name) for name in result.names]
    width = max(len("class"), *map(len, names))
    tops = sorted({1, result.top})
    yield f"{'class':{width}}  images" + "".join(f"{f'top-{n}':>9}" for n in tops) + "  most often mistaken for"
    for class_id, own in result.by_class():
        mistake = own.commonest_mistake()
        other = f"  {names[mistake[0]]} ({mistake[1]:,})" if mistake else ""
        shares = "".join(f"{own.within(n):9.2%}" for n in tops)
        yield f"{names[class_id]:{width}}  {len(own.ranks):8,}{shares}{other}"
