"""Tell what images show, with a classifier."""

import argparse
from typing import TYPE_CHECKING

from ..errors import printable
from .common import count
from .darknet.forks import FITTED
from .predicting import add_model_and_inputs, add_shared_options, describe, model_maker, print_result, split_words

if TYPE_CHECKING:
    from ..inference.job import Item
    from ..results.classification import Classification

EXAMPLE = "darknet19.cfg darknet19.weights dog.jpg --names imagenet.shortnames.list"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_model_and_inputs(parser, "an image, a folder, a quoted glob, or a .txt list of paths")
    add("-top", "--top", "-t", type=count(1), default=5, metavar="N", help="classes for each image (default: 5)")
    add("--fit", choices=FITTED, help="how images become the net's size (default: as the dialect predicts)")
    add("--leaves", metavar="FILE", help="with a class tree, choose only among these, one a line")
    add_shared_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from ..inference import sharding
    from ..inference.classifier import Classifier
    from ..inference.job import Job
    from ..io.inputs import find_images
    from ..io.outputs import Outputs

    if sharding.is_torchrun_worker():
        return sharding.serve_torchrun()
    model_files, inputs = split_words(arguments)
    images = find_images(inputs)
    options = {name: getattr(arguments, name) for name in ("top", "fit", "leaves")}
    make_classifier = model_maker(Classifier, model_files, arguments, **options)
    with sharding.Workers(arguments.gpus, arguments.device, torchrun=True) as workers:
        classifier = make_classifier(device=workers.device)
        describe(classifier)
        Job(
            predictor=classifier,
            images=images,
            outputs=Outputs([*model_files, arguments.names, arguments.leaves, *images]),
            out=arguments.out,
            resume=arguments.resume,
            workers=workers,
            make_predictor=make_classifier,
        ).run(_print)
    return 0


def _print(item: "Item[Classification]") -> None:
    classes = zip(item.result.class_name, item.result.confidence.tolist(), strict=True)
    lines = (f"{confidence:6.2%}: {printable(name)}" for name, confidence in classes)
    print_result("\n".join([f"{printable(item.name)}:", *lines]))
