"""Train a detector or a classifier as Darknet would, from the same .data, .cfg and labels.

WEIGHTS is a backbone, a trained net, or a checkpoint to resume. Ctrl-C saves and stops.
"""

import argparse
import os
import re
from typing import TYPE_CHECKING

from ..cfg.graph import Graph, read_graph
from ..cfg.trainable import layer_problems
from ..cfg.training import check_schedule
from ..errors import DarknetError
from .common import add_device, add_dont_show, add_graph_options, count, report

if TYPE_CHECKING:
    from ..data.classified import ClassifiedImages
    from ..data.datafile import DataFile
    from ..data.dataset import Dataset
    from ..training.distributed import ProcessGroup

EXAMPLE = "obj.data yolov4-tiny-obj.cfg weights/yolov4-tiny.weights -map"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA")
    add("cfg", metavar="CFG")
    add("weights", nargs="?", metavar="WEIGHTS", help="default: random weights")
    add(
        "-map", "--map", "-topk", action="store_true", help="measure mAP or top-1 as it goes, and keep the best weights"
    )
    add("-clear", "--clear", action="store_true", help="count iterations from 0, whatever the weights have seen")
    add("-gpus", "--gpus", type=_gpus, metavar="0,1", help="share each batch among these GPUs")
    add_dont_show(parser)
    add("--seed", type=count(0), metavar="N", help="repeat a run (default: a new one, which is printed)")
    add("--batch", type=count(1), metavar="N", help="in place of the cfg's")
    add("--subdivisions", type=count(1), metavar="N", help="in place of the cfg's")
    add("--max-batches", "--max_batches", type=count(1), metavar="N", help="in place of the cfg's; its steps stay")
    add("--cache", type=count(0), metavar="MB", help="memory for decoded images (default: a quarter of what is left)")
    add_device(parser)
    add("--precision", choices=("fp32", "bf16"), default="fp32", help="bf16 is mixed precision (default: fp32)")
    add_graph_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if len(arguments.gpus or ()) > 1 and "WORLD_SIZE" not in os.environ:
        from .launch import launch

        return launch(run, arguments, len(arguments.gpus))

    from ..backends.select import choose_device
    from ..training.distributed import ProcessGroup

    graph = read_graph(arguments.cfg, arguments.weights, dialect=arguments.dialect, size=arguments.size)
    overrides = {name: getattr(arguments, name) for name in ("batch", "subdivisions", "max_batches")}
    graph = graph.with_net_keys(**{name: value for name, value in overrides.items() if value})
    check_schedule(graph.training, graph.is_classifier)
    for problem in layer_problems(graph):  # first, or a detector without its head would pass for a classifier
        raise problem
    processes = ProcessGroup()
    device = choose_device(arguments.device or ("cuda" if arguments.gpus else None))
    if device.type == "cuda" and (arguments.gpus or processes.size > 1):
        device = choose_device(
            f"cuda:{arguments.gpus[processes.local_rank] if arguments.gpus else processes.local_rank}"
        )
    with processes.joined(device):
        return _train(arguments, graph, processes)


def _train(arguments: argparse.Namespace, graph: Graph, processes: "ProcessGroup") -> int:
    from ..data.datafile import read_data_file
    from ..nn.network import Network
    from ..training.checkpoints import Backup
    from ..training.memory import tune_process
    from ..training.session import Session
    from ..training.start import find_start
    from ..training.trainer import Trainer
    from ..training.validation import read_validation

    say = report if processes.is_main else lambda _: None
    options, data = graph.training, read_data_file(arguments.data)
    say(graph.dialect_line)
    start = find_start(graph, arguments.weights, arguments.clear, arguments.seed, processes)
    dataset = _training_images(data, graph)
    say(f"Training on {dataset.summary}")
    validation = read_validation(data, graph) if arguments.map and processes.is_main else None
    if validation:
        say(f"Validating on {validation.summary}")

    tune_process()
    cache_bytes = None if arguments.cache is None else arguments.cache << 20
    trainer = Trainer(
        Network(graph, start.weights), dataset, processes, start.seed, arguments.precision == "bf16", cache_bytes
    )
    backup = Backup(data.backup_folder(), graph)
    if processes.is_main:
        backup.check()
    say(f"{start.story}. Seed {start.seed}.")
    length = f"{options.max_batches:,} iterations" if options.max_batches else "Until Ctrl-C, iterations"
    say(
        f"{length} of {options.images} images in {options.subdivisions} parts, on "
        f"{processes.size} x {processes.device.type} in {arguments.precision}, saved in {backup.folder}"
    )
    if stopped_by := Session(trainer, start, data, backup, processes, validation, say).run():
        say(f"Stopped. To resume, train again with {backup.path('last.weights')} as WEIGHTS, and without -clear.")
        return 128 + stopped_by
    if unreadable := trainer.images.unreadable:
        raise DarknetError(f"Training finished without {len(unreadable):,} unreadable images, named above.")
    return 0


def _training_images(data: "DataFile", graph: Graph) -> "Dataset | ClassifiedImages":
    from ..data.classified import read_classified
    from ..data.dataset import read_dataset

    if graph.is_classifier:
        return read_classified(data, "train", graph)
    data.require_classes(graph)
    return read_dataset(data.find("train"), graph.label_classes, graph.dialect)


def _gpus(text: str) -> list[int]:
    numbers = [int(number) for number in text.split(",")] if re.fullmatch(r"[0-9]{1,3}(,[0-9]{1,3})*", text) else []
    if not numbers or len(set(numbers)) < len(numbers):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of different GPU numbers, such as 0,1")
    return numbers
