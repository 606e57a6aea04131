"""`darknet_py.train`, and the choice of where a run takes place."""

import signal
from dataclasses import replace
from typing import Any

import torch

from ..errors import warn
from ..utils.files import StrPath
from .config import TrainConfig
from .devices import training_device
from .distributed import ProcessGroup
from .launch import launch
from .session import Session, TrainingRun
from .stopping import StopRequest
from .threads import using_threads


def train(data: StrPath, cfg: StrPath, weights: StrPath | None = None, **options: Any) -> TrainingRun:
    """Train a detector or a classifier as Darknet would. The options are the fields of `TrainConfig`.

    >>> run = train("obj.data", "obj.cfg", "yolov4-tiny.weights", clear=True, max_batches=500, callback=print)
    >>> detector = Detector("obj.cfg", run.weights)

    Ctrl-C saves a checkpoint, and then raises KeyboardInterrupt as usual.
    """
    run = run_training(TrainConfig(data, cfg, weights, **options))
    if run.signal:  # it was held back for the save, and now has the effect that the caller expects of it
        signal.raise_signal(run.signal)
    return run


def run_training(config: TrainConfig) -> TrainingRun:
    """Like `train`, but a signal that stopped the run is only reported, in the result."""
    if config.gpus and config.device is None and not torch.cuda.is_available():
        warn(f"-gpus {','.join(map(str, config.gpus))} has no effect here: there is no GPU, so training uses the CPU.")
        config = replace(config, gpus=None)
    if len(config.gpus or ()) > 1 and ProcessGroup().size == 1:
        return launch(_run_here, config)
    return _run_here(config, StopRequest())


def _run_here(config: TrainConfig, stop: StopRequest) -> TrainingRun:
    """The whole run, or this process's share of it."""
    graph, processes = config.read_graph(), ProcessGroup()
    device = training_device(config, graph, processes)
    # The caller may have turned gradients off.
    with processes.joined(device), using_threads(config.threads), torch.inference_mode(False), torch.enable_grad():
        return Session(config, graph, processes, stop).run()
