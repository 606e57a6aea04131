"""Tell what images show, with a classifier."""

import argparse
from typing import TYPE_CHECKING

from ..errors import printable
from .common import count
from .darknet.forks import FITTED
from .predicting import add_shared_options, describe, model_maker, print_result

if TYPE_CHECKING:
    from ..inference.job import Item
    from ..results.classification import Classification

EXAMPLE = "darknet19.cfg darknet19.weights dog.jpg --names imagenet.shortnames.list"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("cfg", metavar="CFG")
    add("weights", metavar="WEIGHTS")
    add("inputs", nargs="+", metavar="INPUT", help="an image, a folder, a quoted glob, or a .txt list of paths")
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
    images = find_images(arguments.inputs)
    inputs = [arguments.cfg, arguments.weights, arguments.names, arguments.leaves, *arguments.inputs, *images]
    make_classifier = model_maker(Classifier, arguments, top=arguments.top, fit=arguments.fit, leaves=arguments.leaves)
    with sharding.Workers(arguments.gpus, arguments.device, torchrun=True) as workers:
        classifier = make_classifier(device=workers.device)
        describe(classifier, classifier.names_origin)
        Job(
            predictor=classifier,
            images=images,
            outputs=Outputs(inputs),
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
