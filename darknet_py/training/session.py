"""A training run as the user meets it: progress, validation, checkpoints, and stopping safely."""

import filecmp
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from ..data.datafile import DataFile
from ..errors import DarknetError, warn
from ..utils.files import writing
from .checkpoints import Backup, State, read_state
from .distributed import ProcessGroup
from .history import History, Record
from .progress import CLASSIFIER_WORDING, DETECTOR_WORDING, Progress
from .start import Start
from .trainer import Trainer
from .validation import Validation

_LEAST_ITERATIONS_BETWEEN_SCORES = 100


@dataclass
class Session:
    trainer: Trainer
    start: Start
    data: DataFile
    backup: Backup
    processes: ProcessGroup
    validation: Validation | None
    report: Callable[[str], None]

    def __post_init__(self) -> None:
        start, self._options = self.start, self.trainer.network.graph.training
        self._wording = CLASSIFIER_WORDING if self.trainer.network.graph.is_classifier else DETECTOR_WORDING
        self._csv = self.backup.path("history.csv")
        if start.state:
            self.trainer.optimizer.restore(start.state.optimizer)
            self._history = History(start.state.history)
        else:
            self._history = History.from_csv(self._csv, start.iteration) if start.iteration else History()
        self._best_score = self._best_on_disk()
        self._signal = 0
        last = self.backup.path("last.weights")
        if start.resumes and last.exists() and filecmp.cmp(start.resumes, last, shallow=False):
            self.backup.adopt("last.weights", "ema.weights", "history.csv")
        if self._best_score is not None:
            self.backup.adopt("best.weights")

    def run(self) -> int:
        """Returns the signal that stopped it, or 0."""
        done, total = self.start.iteration, self._options.max_batches
        with self._deferring_signals(), ExitStack() as stack:
            progress = None
            if self.processes.is_main:
                epoch = len(self.trainer.images.dataset)
                progress = Progress(done, total, self._history.latest("map"), self._wording, epoch)
                stack.callback(progress.close)
            for record in self.trainer.run(done, self._history.latest("average_loss")):
                if progress:
                    self._finish(record, progress)
                if self.trainer.stopping and record.iteration != total:
                    return self._signal or signal.SIGTERM
        return 0

    def _finish(self, record: Record, progress: Progress) -> None:
        iteration, total = record.iteration, self._options.max_batches
        progress.iteration(record, self.trainer.network.header.seen)
        if progress.lost_reader:
            self.trainer.wants_to_stop = True
        labels = []
        if self.validation and self._is_time_to_score(iteration, self.validation.epochs_between):
            record = record._replace(map=self.validation.score(self.trainer.network))
            if self._best_score is None or record.map >= self._best_score:
                self._best_score = record.map
                labels.append("best")
            progress.score(record.map, "best" in labels)
        self._history.append(record)
        if iteration % (self.data.saveweights or (1000 if total < 10000 else 10000)) == 0:
            labels.append(str(iteration))
        if iteration == total:
            labels.append("final")
        if labels or self.trainer.stopping or iteration % self.data.savelast == 0:
            self._save(iteration, ["last", *labels], quietly=progress.shows_bar and iteration != total)

    def _is_time_to_score(self, iteration: int, epochs_between: int) -> bool:
        epochs = epochs_between * len(self.trainer.images.dataset) // self._options.images
        period = max(_LEAST_ITERATIONS_BETWEEN_SCORES, epochs)
        since_first = iteration - max(period, self._options.burn_in)
        return iteration == self._options.max_batches or (since_first >= 0 and since_first % period == 0)

    def _save(self, iteration: int, labels: list[str], quietly: bool) -> None:
        network, optimizer = self.trainer.network, self.trainer.optimizer
        weights = network.weights()
        if not all(np.isfinite(values).all() for arrays in weights.layers for values in arrays.values()):
            raise self.trainer.divergence(iteration)
        state = State(self.start.seed, iteration, self._history.table(), optimizer.state())
        for path in self.backup.save(labels, weights, state):
            if not quietly:
                self.report(f"Saving weights to {path}")
        if optimizer.averages:
            self.backup.save(["ema"], optimizer.averaged(weights), None)
        self.backup.keep_earlier(self._csv)
        self._history.save_csv(self._csv)
        while self.backup.moved:
            self.report(f"An earlier run's file is now {self.backup.moved.pop(0)}")
        chart = self._history.chart(
            self.backup.name, self._options.max_batches, self._options.max_chart_loss, self._wording.chart_label
        )
        try:
            for name in ("chart.png", f"chart_{self.backup.name}.png"):
                with writing(name) as file:
                    file.write(chart)
        except DarknetError as error:  # a chart is not worth a run
            warn(str(error))

    def _best_on_disk(self) -> float | None:
        """The score of the _best weights, if this run saved them before it was resumed."""
        path = self.backup.path("best.weights")
        state = read_state(path) if self.start.iteration and path.exists() else None
        return History(state.history).latest("map") if state and state.seed == self.start.seed else None

    @contextmanager
    def _deferring_signals(self) -> Iterator[None]:
        """Stop at the end of an iteration, when the weights are whole. A second Ctrl-C stops at once."""

        def ask_to_stop(number: int, _: object) -> None:
            if self._signal == number == signal.SIGINT and self.processes.size == 1:
                raise KeyboardInterrupt
            self._signal, self.trainer.wants_to_stop = number, True

        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        previous = {number: signal.signal(number, ask_to_stop) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
