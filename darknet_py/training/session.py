"""A training run as the user meets it: built from a config, with progress, validation and checkpoints."""

import logging
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import torch

from ..data.faults import skipping_unreadable
from ..errors import counted, warn
from ..nn.network import Network
from .dataset import read_training_images
from .devices import training_device, training_precision
from .distributed import ProcessGroup
from .history import Record
from .job import Job
from .progress import CLASSIFIER_WORDING, DETECTOR_WORDING, Progress
from .saver import Saver
from .settings import tuned_for
from .start import find_start
from .stopping import StopRequest
from .surprises import surprises
from .threads import using_threads
from .trainer import Trainer
from .validation import read_validation


@dataclass(frozen=True)
class TrainingRun:
    """What `train` returns."""

    weights: Path  # NAME_final.weights, or NAME_last.weights if the run was stopped
    best_weights: Path | None  # with map=True
    best_score: float | None  # their mAP@0.5, or top-1 accuracy
    history: list[Record]  # one for each iteration, from before a resume too
    seed: int
    finished: bool  # whether it reached max_batches
    signal: int = 0  # the one that stopped it
    output_failed: bool = False  # stdout was closed or full, which stops a run too


def run_session(job: Job, stop: StopRequest) -> TrainingRun:
    """The whole run, or this process's share of it."""
    processes = ProcessGroup()
    with (
        torch.inference_mode(False),  # the caller may have turned gradients off
        torch.enable_grad(),
        processes.joined(training_device(job.config, job.graph, processes)),
        using_threads(job.config.threads),
    ):
        return Session(job, processes, stop).run()


class Session:
    """Every process has one. Only the main one prints, validates and saves."""

    def __init__(self, job: Job, processes: ProcessGroup, stop: StopRequest) -> None:
        config, graph, data = job.config, job.graph, job.data
        self._config, self._precision = config, training_precision(config.precision, processes.device)
        self._options, self._processes, self._stop = graph.training, processes, stop
        self._wording = CLASSIFIER_WORDING if graph.is_classifier else DETECTOR_WORDING
        self._data, self._backup = data, job.backup
        self._note(graph.dialect_line)
        self._start = start = find_start(graph, config.weights, config.clear, config.seed, processes)
        self._dataset = read_training_images(data, graph)
        self._note(f"Training on {self._dataset.summary}")
        self._validation = None
        if config.map and processes.is_main:
            self._validation = read_validation(data, graph, config.threads)
            self._note(f"Validating on {self._validation.summary}")
        network, bf16 = Network(graph, start.weights), self._precision == "bf16"
        self._trainer = Trainer(
            network, self._dataset, processes, start.seed, stop, bf16=bf16, cache_megabytes=config.cache
        )
        if start.state:
            self._trainer.optimizer.restore(start.state.optimizer)

    def run(self) -> TrainingRun:
        config, processes, total = self._config, self._processes, self._options.max_batches
        with (
            self._stop.catching_signals(second_interrupts=processes.size == 1),
            tuned_for(processes.device, self._precision),
        ):
            self._describe()
            chart_folder = self._backup.folder if config.backup else Path()
            saver = Saver(self._trainer, self._start, self._backup, chart_folder, self._wording.chart_label)
            if self._validation and (note := saver.take_over_best(self._validation.score)):
                self._note(note)
            quiet, epoch = config.quiet or not processes.is_main, len(self._dataset)
            progress = Progress(self._start.iteration, total, saver.history.latest("map"), self._wording, epoch, quiet)
            records = self._trainer.run(self._start.iteration, saver.history.latest("average_loss"))
            with closing(progress), closing(records):
                self._follow(records, progress, saver)
        return self._result(saver, self._trainer.done == total, progress.failure)

    def _follow(self, records: Iterator[Record], progress: Progress, saver: Saver) -> None:
        """However the run ends, what it has learnt is saved, unless the weights are in no state for that."""
        trainer, is_main = self._trainer, self._processes.is_main
        try:
            with skipping_unreadable(self._dataset.path, len(self._dataset)) as trainer.images.on_unreadable:
                for record in records:
                    if is_main:
                        self._finish_iteration(record, progress, saver)
                    # A process that is alone need not wait for the next vote.
                    if trainer.stopping or (self._processes.size == 1 and self._stop.is_asked()):
                        break
        finally:
            if is_main and trainer.done == saver.history.latest("iteration") > self._start.iteration:
                if trainer.done != saver.saved_iteration:
                    self._save(saver, [], quietly=False)
                saver.save_charts(even_if_recent=True)

    def _describe(self) -> None:
        options, processes = self._options, self._processes
        self._note(f"{self._start.story}. Seed {self._start.seed}.")
        length = f"{options.max_batches:,} iterations" if options.max_batches else "Until Ctrl-C, iterations"
        self._note(
            f"{length} of {options.images} images in {counted(options.subdivisions, 'part')}, on {processes.size} x "
            f"{processes.device.type} in {self._precision}, saved in {self._backup.folder}"
        )
        if processes.is_main:
            for surprise in surprises(self._trainer.network.graph, self._trainer.sizes, self._config.size is not None):
                warn(surprise)

    def _finish_iteration(self, record: Record, progress: Progress, saver: Saver) -> None:
        """Report, validate, save if it is due, and call the callback."""
        iteration, total = record.iteration, self._options.max_batches
        saver.history.append(record)
        progress.iteration(record, self._trainer.network.header.seen)
        labels = []
        if self._validation and self._validation.is_due(iteration, self._options, len(self._dataset)):
            record = record._replace(map=self._validation.score(self._trainer.network))
            saver.history.set_latest_score(record.map)
            if saver.best_score is None or record.map >= saver.best_score:
                saver.best_score = record.map
                labels.append("best")
            progress.score(record.map, "best" in labels)
        period = self._config.save_weights or self._data.saveweights or (1000 if total < 10000 else 10000)
        if iteration % period == 0:
            labels.append(str(iteration))
        if iteration == total:
            labels.append("final")
        if labels or iteration % self._data.savelast == 0:
            self._save(saver, labels, quietly=self._config.quiet or (progress.shows_bar and iteration != total))
            if iteration != total:
                saver.save_charts(even_if_recent=False)
        if (self._config.callback and self._config.callback(record) is False) or progress.failure:
            self._stop.ask()

    def _save(self, saver: Saver, labels: list[str], quietly: bool) -> None:
        for path in saver.save(["last", *labels]):
            if not quietly:
                self._note(f"Saving weights to {path}")
        while self._backup.moved:
            self._note(f"An earlier run's file is now {self._backup.moved.pop(0)}")

    def _result(self, saver: Saver, finished: bool, output_failure: OSError | None) -> TrainingRun:
        weights = self._backup.path("final.weights" if finished else "last.weights")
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
                logging.getLogger(__name__).info(message)
