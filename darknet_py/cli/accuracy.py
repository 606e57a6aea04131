"""Measure a classifier's top-1 and top-5 accuracy on the .data file's `valid` list."""

import argparse
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ..errors import DarknetError, counted, printable
from .classify import describe
from .common import add_dont_show, add_graph_options, add_inference_options, count, model_options, report

if TYPE_CHECKING:
    from ..metrics.accuracy import Accuracy

EXAMPLE = "pets.data pets.cfg backup/pets_best.weights"
_USUAL_TOP = 5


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
    from ..data.classified import printed_names, read_classified, validation_leaves
    from ..data.datafile import read_data_file
    from ..inference.classifier import Classifier
    from ..metrics.accuracy import measure_accuracy
    from ..ops.resize import CROP

    data = read_data_file(arguments.data)
    top = arguments.top or (data.top if "top" in data.section.options else _USUAL_TOP)
    names, leaves = printed_names(data), validation_leaves(data)
    classifier = Classifier(
        arguments.cfg, arguments.weights, names=names, top=top, fit=CROP, leaves=leaves, **model_options(arguments)
    )
    describe(classifier)
    dataset = read_classified(data, "valid", classifier.graph)
    report(dataset.summary)
    accuracy = measure_accuracy(classifier, dataset, lambda error: report(f"error: {error}"))
    top = min(top, len(classifier.names))
    print("\n".join(_table(accuracy, [printable(name) for name in classifier.names], top)))
    print(f"\n{len(dataset) - 1}: top 1: {accuracy.within(1):f}, top {top}: {accuracy.within(top):f}", flush=True)
    if accuracy.unreadable:
        raise DarknetError(f"{counted(accuracy.unreadable, 'image')} could not be read, and counted as missed.")
    return 0


def _table(accuracy: "Accuracy", names: Sequence[str], top: int) -> Iterator[str]:
    width = max(len("class"), *map(len, names))
    tops = sorted({1, top})
    yield f"{'class':{width}}  images" + "".join(f"{f'top-{n}':>9}" for n in tops) + "  most often mistaken for"
    for class_id, own in accuracy.by_class():
        mistake = own.commonest_mistake()
        other = f"  {names[mistake[0]]} ({mistake[1]:,})" if mistake else ""
        shares = "".join(f"{own.within(n):9.2%}" for n in tops)
        yield f"{names[class_id]:{width}}  {len(own.places):8,}{shares}{other}"
