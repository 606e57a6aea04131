"""A training run as the user meets it: built from a config, with progress, validation and checkpoints."""

import logging
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from ..cfg.graph import Graph
from ..data.datafile import read_data_file
from ..errors import counted, warn
from ..nn.network import Network
from .config import TrainConfig
from .dataset import read_training_images
from .distributed import ProcessGroup
from .history import Record
from .progress import CLASSIFIER_WORDING, DETECTOR_WORDING, Progress
from .saver import Saver
from .settings import tuned_for
from .start import find_start
from .stopping import StopRequest
from .trainer import Trainer
from .validation import read_validation

_LEAST_ITERATIONS_BETWEEN_SCORES = 100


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


class Session:
    """Every process has one. Only the main one prints, validates and saves."""

    def __init__(self, config: TrainConfig, graph: Graph, processes: ProcessGroup, stop: StopRequest) -> None:
        self._config, self._options, self._processes, self._stop = config, graph.training, processes, stop
        self._wording = CLASSIFIER_WORDING if graph.is_classifier else DETECTOR_WORDING
        self._data = data = read_data_file(config.data)
        self._note(graph.dialect_line)
        self._start = start = find_start(graph, config.weights, config.clear, config.seed, processes)
        self._dataset = read_training_images(data, graph)
        self._note(f"Training on {self._dataset.summary}")
        self._validation = read_validation(data, graph) if config.map and processes.is_main else None
        if self._validation:
            self._note(f"Validating on {self._validation.summary}")
        self._trainer = Trainer(Network(graph, start.weights), self._dataset, processes, start.seed, config, stop)
        if start.state:
            self._trainer.optimizer.restore(start.state.optimizer)
        folder = Path(config.backup).expanduser() if config.backup else data.backup_folder()
        self._saver = Saver(self._trainer, start, folder, folder if config.backup else Path(), self._wording)

    def run(self) -> TrainingRun:
        processes, saver, total = self._processes, self._saver, self._options.max_batches
        with (
            saver.opened(processes.is_main),
            self._stop.catching_signals(second_interrupts=processes.size == 1),
            tuned_for(processes.device, self._config.precision),
        ):
            self._describe()
            quiet, epoch = self._config.quiet or not processes.is_main, len(self._dataset)
            progress = Progress(self._start.iteration, total, saver.history.latest("map"), self._wording, epoch, quiet)
            records = self._trainer.run(self._start.iteration, saver.history.latest("average_loss"))
            with closing(progress), closing(records):
                for record in records:
                    if processes.is_main:
                        self._finish_iteration(record, progress)
                    if self._trainer.stopping:
                        break
        return self._result(record.iteration == total, progress.failure)

    def _describe(self) -> None:
        options, processes = self._options, self._processes
        self._note(f"{self._start.story}. Seed {self._start.seed}.")
        length = f"{options.max_batches:,} iterations" if options.max_batches else "Until Ctrl-C, iterations"
        self._note(
            f"{length} of {options.images} images in {options.subdivisions} parts, on {processes.size} x "
            f"{processes.device.type} in {self._config.precision or 'fp32'}, saved in {self._saver.backup.folder}"
        )

    def _finish_iteration(self, record: Record, progress: Progress) -> None:
        iteration, total, saver = record.iteration, self._options.max_batches, self._saver
        progress.iteration(record, self._trainer.network.header.seen)
        labels = []
        if self._validation and self._is_time_to_score(iteration, self._validation.epochs_between):
            record = record._replace(map=self._validation.score(self._trainer.network))
            if saver.best_score is None or record.map >= saver.best_score:
                saver.best_score = record.map
                labels.append("best")
            progress.score(record.map, "best" in labels)
        saver.history.append(record)
        period = self._config.save_weights or self._data.saveweights or (1000 if total < 10000 else 10000)
        if iteration % period == 0:
            labels.append(str(iteration))
        if iteration == total:
            labels.append("final")
        is_saved = bool(labels) or iteration % self._data.savelast == 0
        if is_saved:
            self._save(labels, quietly=progress.shows_bar and iteration != total)
        ends_here = True  # unless the callback returns
        try:
            if (self._config.callback and self._config.callback(record) is False) or progress.failure:
                self._stop.ask()
            self._trainer.stopping |= self._processes.size == 1 and self._stop.is_asked()  # nobody else must agree
            ends_here = self._trainer.stopping
        finally:
            if ends_here and not is_saved:
                self._save([], quietly=False)

    def _is_time_to_score(self, iteration: int, epochs_between: int) -> bool:
        epochs = epochs_between * len(self._dataset) // self._options.images
        period = max(_LEAST_ITERATIONS_BETWEEN_SCORES, epochs)
        since_first = iteration - max(period, self._options.burn_in)
        return iteration == self._options.max_batches or (since_first >= 0 and since_first % period == 0)

    def _save(self, labels: list[str], quietly: bool) -> None:
        for path in self._saver.save(["last", *labels]):
            if not quietly:
                self._note(f"Saving weights to {path}")
        while self._saver.backup.moved:
            self._note(f"An earlier run's file is now {self._saver.backup.moved.pop(0)}")

    def _result(self, finished: bool, output_failure: OSError | None) -> TrainingRun:
        saver = self._saver
        weights = saver.backup.path("final.weights" if finished else "last.weights")
        if unreadable := self._trainer.images.unreadable:
            warn(f"Training went without {counted(len(unreadable), 'unreadable image')}. `check` lists them.")
        if not finished:
            why = f", since stdout cannot be written ({output_failure.strerror})" if output_failure else ""
            self._note(f"Stopped{why}. To resume, train again with {weights} as WEIGHTS, and without -clear.")
        best = None if saver.best_score is None else saver.backup.path("best.weights")
        history = [Record(int(row[0]), *row[1:]) for row in saver.history.table().tolist()]
        return TrainingRun(
            weights,
            best,
            saver.best_score,
            history,
            self._start.seed,
            finished,
            self._stop.signal,
            bool(output_failure),
        )

    def _note(self, message: str) -> None:
        if self._processes.is_main:
            with suppress(OSError):  # the terminal may be gone, which must not keep the run from saving
                logging.getLogger(__name__).info(message)
