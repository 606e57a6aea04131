"""A training run as the user meets it: built from a config, with progress, validation and checkpoints."""

import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import torch

from ..cfg.graph import Graph
from ..cfg.values import MAX_INT
from ..data.classified import ClassifiedImages
from ..data.datafile import DataFile
from ..data.faults import skipping_unreadable
from ..errors import DarknetError, counted, in_brief, notes, warn
from ..nn.network import Network
from ..weights import Weights
from .budget import iterations_within, stretched
from .cautions import cautions
from .checkpoints import Backup, Budget
from .config import TrainConfig
from .dataset import read_training_images
from .devices import training_device, training_precision
from .distributed import ProcessGroup
from .history import History, Record
from .host import tuned_for, using_threads
from .progress import CLASSIFIER_WORDING, DETECTOR_WORDING, Progress, tensorboard
from .saver import Saver
from .start import find_start
from .stopping import StopRequest
from .trainer import Trainer
from .validation import Validation, read_validation

_GPU_LIBRARIES = re.compile("CUDA|cuDNN|CUDNN|CUBLAS|NCCL")


@dataclass(frozen=True)
class TrainingRun:
    """What `train` returns."""

    weights: Path  # NAME_final.weights, or NAME_last.weights if the run was stopped
    best_weights: Path | None  # with map=True
    best_score: float | None  # their mAP@0.5, or top-1 accuracy
    history: list[Record]  # one for each iteration, from before a resume too
    seed: int
    finished: bool  # whether it reached max_batches, or the end of its patience
    signal: int = 0  # the one that stopped it
    output_failed: bool = False  # stdout was closed or full, which stops a run too


class RunFiles(NamedTuple):
    """The small files that a config names. They are read before torch is imported."""

    graph: Graph
    data: DataFile
    backup: Backup


def run_session(config: TrainConfig, files: RunFiles, stop: StopRequest) -> TrainingRun:
    """The whole run, or this process's share of it."""
    processes = ProcessGroup()
    with (
        torch.inference_mode(False),  # the caller may have turned gradients off
        torch.enable_grad(),
        processes.joined(training_device(config, files.graph, processes)),
        using_threads(config.threads),
    ):
        return Session(config, files, processes, stop).run()


class Session:
    """Every process has one. Only the main one prints, validates and saves."""

    def __init__(self, config: TrainConfig, files: RunFiles, processes: ProcessGroup, stop: StopRequest) -> None:
        graph, self._data, self._backup = files
        self._config, self._processes, self._stop = config, processes, stop
        self._precision = training_precision(config.precision, processes.device)
        self._wording = CLASSIFIER_WORDING if graph.is_classifier else DETECTOR_WORDING
        self._note(graph.dialect_line)
        self._dataset = read_training_images(self._data, graph)
        self._note(f"Training on {self._dataset.summary}")
        self._start = find_start(graph, config, self._class_names(graph), processes)
        self._validation = None
        if (config.map or config.patience) and processes.is_main:
            self._validation = read_validation(self._data, graph, config.threads)
            self._note(f"Validating on {self._validation.summary}")

        budget = self._budget(graph)
        self._start = replace(self._start, budget=budget)
        self._start.require_work(budget.iterations if budget else graph.training.last_iteration)
        as_written, graph = graph, stretched(graph, budget.iterations) if budget else graph
        if graph.heads and graph.heads[-1].train_options != as_written.heads[-1].train_options:
            more = "jitter={jitter:.2g}, resize={resize:.3g}".format(**graph.heads[-1].train_options.settings())
            self._note(f"The run is longer than the cfg's, so it augments more: {more}")
        self._options, self._trainer = graph.training, self._make_trainer(graph, self._start.weights)
        if self._start.state:
            self._trainer.optimizer.restore(self._start.state.optimizer)
        self._has_levelled_off = False

    def _class_names(self, graph: Graph) -> Sequence[str] | None:
        if isinstance(self._dataset, ClassifiedImages):
            return self._dataset.class_labels
        with warnings.catch_warnings(action="ignore"):  # training can do without them
            return self._data.names(graph)

    def _make_trainer(self, graph: Graph, weights: Weights) -> Trainer:
        network, bf16 = Network(graph, weights), self._precision == "bf16"
        return Trainer(network, self._dataset, self._processes, self._start.seed, self._config, bf16)

    def _budget(self, graph: Graph) -> Budget | None:
        """The length of a run in minutes is settled once, and kept in its checkpoints. So it resumes exactly."""
        config, start, processes = self._config, self._start, self._processes
        earlier = start.state.budget if start.state and not config.max_batches else None
        if config.epochs:
            return Budget(min(MAX_INT, math.ceil(config.epochs * len(self._dataset) / graph.training.images)))
        if not config.minutes or (earlier and earlier.minutes == config.minutes):
            return earlier
        spent = History(start.state.history).column("seconds").sum() if start.state else 0
        trial = self._make_trainer(graph, deepcopy(start.weights))
        with tuned_for(processes.device, self._precision):  # its end gives the trial's memory back
            left = iterations_within(60 * config.minutes - spent, trial, processes, self._validation)
        return Budget(processes.broadcast(max(1, start.iteration + left)), config.minutes)

    def run(self) -> TrainingRun:
        config, processes, total = self._config, self._processes, self._options.max_batches
        with self._stop.catching_signals(second_interrupts=processes.size == 1), ExitStack() as stack:
            stack.enter_context(tuned_for(processes.device, self._precision))
            self._describe()
            chart_folder = self._backup.folder if config.backup else Path()
            saver = Saver(self._trainer, self._start, self._backup, chart_folder, self._wording.chart_label)
            if self._validation and (note := saver.take_over_best(self._validation.score)):
                self._note(note)
            self._watchers = [config.callback] if config.callback else []
            if config.tensorboard and processes.is_main:
                folder = self._backup.path("tensorboard") / f"seed_{self._start.seed}"
                self._watchers.insert(0, stack.enter_context(tensorboard(folder, self._start.iteration)))
                self._note(f"To watch the run: tensorboard --logdir {folder.parent}")
            quiet, epoch = config.quiet or not processes.is_main, len(self._dataset)
            progress = Progress(self._start.iteration, total, saver.history.latest("map"), self._wording, epoch, quiet)
            records = self._trainer.run(self._start.iteration, saver.history.latest("average_loss"))
            with closing(progress), closing(records), _explaining_gpu_errors(saver):
                self._follow(records, progress, saver)
        finished = processes.any(self._has_levelled_off) or self._trainer.done == total
        return self._result(saver, finished, progress.failure)

    def _follow(self, records: Iterator[Record], progress: Progress, saver: Saver) -> None:
        """However the run ends, what it has learnt is saved, unless the weights are in no state for that."""
        trainer, is_main = self._trainer, self._processes.is_main
        try:
            with skipping_unreadable(self._dataset.path, len(self._dataset)) as trainer.images.on_unreadable:
                for record in records:
                    if is_main:
                        self._finish_iteration(record, progress, saver)
                    if self._processes.any(self._stop.is_asked() or self._has_levelled_off):
                        break
        finally:
            if is_main and trainer.done == saver.history.latest("iteration") > self._start.iteration:
                if trainer.done != saver.saved_iteration:
                    self._save(saver, [], quietly=False)
                saver.save_charts()
        if self._validation and saver.best_score is None:  # it was stopped early, and the next steps want a best
            self._save(saver, self._validate(self._validation, progress, saver), quietly=False)

    def _describe(self) -> None:
        options, processes = self._options, self._processes
        self._note(f"{self._start.summary}. Seed {self._start.seed}.")
        length = f"{options.max_batches:,} iterations" if options.max_batches else "Until Ctrl-C, iterations"
        epochs = options.max_batches * options.images / len(self._dataset)
        parts = counted(options.subdivisions, "part") + (f" ({epochs:,.1f} epochs)" if epochs else "")
        self._note(
            f"{length} of {options.images} images in {parts}, on {processes.size} x {processes.device.type} in "
            f"{self._precision}, saved in {self._backup.folder}"
        )
        if processes.is_main:
            for caution in cautions(self._trainer.network.graph, self._trainer.sizes, self._config):
                warn(caution)

    def _finish_iteration(self, record: Record, progress: Progress, saver: Saver) -> None:
        """Report, validate, save if it is due, and call the callback."""
        iteration, total = record.iteration, self._options.max_batches
        saver.history.append(record)
        progress.iteration(record, self._trainer.network.header.seen)
        labels = []
        if self._validation and self._validation.is_due(iteration, self._options, len(self._dataset)):
            labels += self._validate(self._validation, progress, saver)
            record = record._replace(map=saver.history.latest("map"))
            stalled = min(saver.history.iterations_since_best(), iteration - self._options.burn_in)
            patience = (self._config.patience or math.inf) * len(self._dataset) / self._options.images
            self._has_levelled_off = stalled >= patience and iteration != total
        period = self._config.save_weights or self._data.saveweights or (1000 if total < 10000 else 10000)
        if iteration % period == 0:
            labels.append(str(iteration))
        if is_last := iteration == total or self._has_levelled_off:
            labels.append("final")
        if labels or iteration % self._data.savelast == 0:
            self._save(saver, labels, quietly=self._config.quiet or (progress.shows_bar and not is_last))
        saver.show_progress()
        if any(watch(record) is False for watch in self._watchers) or progress.failure:
            self._stop.ask()

    def _validate(self, validation: Validation, progress: Progress, saver: Saver) -> list[str]:
        """Returns the labels to save these weights under."""
        score = validation.score(self._trainer.network)
        saver.history.set_latest_score(score)
        if is_best := saver.best_score is None or score >= saver.best_score:
            saver.best_score = score
        progress.score(score, is_best)
        return ["best"] if is_best else []

    def _save(self, saver: Saver, labels: list[str], quietly: bool) -> None:
        for path in saver.save(["last", *labels]):
            if not quietly:
                self._note(f"Saving weights to {path}")
        while self._backup.moved:
            self._note(f"An earlier run's file is now {self._backup.moved.pop(0)}")

    def _result(self, saver: Saver, finished: bool, output_failure: OSError | None) -> TrainingRun:
        weights = self._backup.path("final.weights" if finished else "last.weights")
        if self._has_levelled_off:
            self._note(f"Stopped, as the {self._wording.score} has not risen for {self._config.patience:g} epochs.")
        if not finished:
            why = f", since stdout cannot be written ({output_failure.strerror})" if output_failure else ""
            self._note(f"Stopped{why}. To resume, train again with {weights} as WEIGHTS, and without -clear.")
        return TrainingRun(
            weights=weights,
            best_weights=None if saver.best_score is None else self._backup.path("best.weights"),
            best_score=saver.best_score,
            history=saver.history.records(),
            seed=self._start.seed,
            finished=finished,
            signal=self._stop.signal,
            output_failed=output_failure is not None,
        )

    def _note(self, message: str) -> None:
        if self._processes.is_main:
            with suppress(OSError):  # the terminal may be gone, which must not keep the run from saving
                notes.info(message)


@contextmanager
def _explaining_gpu_errors(saver: Saver) -> Iterator[None]:
    """After some errors nothing can be read from the card any more, so the last checkpoint is all that is left."""
    try:
        yield
    except RuntimeError as error:
        if not _GPU_LIBRARIES.search(str(error)):
            raise
        remedy = f"To resume, train again with {saver.last} as WEIGHTS." if saver.last else "Nothing was saved yet."
        raise DarknetError(f"The GPU failed ({in_brief(error)}). {remedy}") from error
