"""A training run as the user meets it: progress, validation, checkpoints, and stopping safely."""

import filecmp
import math
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..data.datafile import DataFile
from ..data.dataset import Dataset
from ..engine.detector import Detector
from ..errors import DarknetError, warn
from ..evaluate import THRESHOLD, evaluate
from .checkpoints import Backup, State, read_state
from .history import History, Record
from .start import Start
from .team import Team
from .trainer import Trainer

_LEAST_ITERATIONS_BETWEEN_MAPS = 100
_EPOCHS_BETWEEN_MAPS = 4


@dataclass
class Session:
    trainer: Trainer
    start: Start
    data: DataFile
    backup: Backup
    team: Team
    pictures: int  # in the training set
    validation: tuple[Dataset, Dataset | None] | None  # with its difficult boxes
    report: Callable[[str], None]

    def __post_init__(self) -> None:
        start, self._options = self.start, self.trainer.network.graph.training
        self._csv = self.backup.path("history.csv")
        if start.state:
            self.trainer.optimizer.restore(start.state.optimizer)
            self._history = History(start.state.history)
        else:
            self._history = History.from_csv(self._csv, start.iteration) if start.iteration else History()
        self._latest_map, self._best_map = self._history.latest("map"), self._best_on_disk()
        self._signal = 0
        last = self.backup.path("last.weights")
        if start.resumes and last.exists() and filecmp.cmp(start.resumes, last, shallow=False):
            self.backup.adopt("last.weights", "ema.weights", "history.csv")
        if self._best_map is not None:
            self.backup.adopt("best.weights")

    def run(self) -> int:
        """Returns the signal that stopped it, or 0."""
        options = self._options
        shows_bar = self.team.leads and sys.stdout.isatty()
        with (
            self._deferring_signals(),
            tqdm(
                initial=self.start.iteration, total=options.max_batches, disable=not shows_bar, file=sys.stdout
            ) as bar,
        ):
            pace = math.nan
            for record in self.trainer.run(self.start.iteration, self._history.latest("average_loss")):
                pace = record.seconds if math.isnan(pace) else 0.95 * pace + 0.05 * record.seconds
                if self.team.leads:
                    if not shows_bar:
                        print(
                            _log_line(
                                record,
                                self.trainer.network.header.seen,
                                pace * (options.max_batches - record.iteration),
                            ),
                            flush=True,
                        )
                    self._finish(record, shows_bar)
                    precision = "" if math.isnan(self._latest_map) else f", mAP {self._latest_map:.1%}"
                    bar.set_postfix_str(f"loss {record.average_loss:.4g}{precision}", refresh=False)
                    bar.update()
                if self.trainer.stopping and record.iteration < options.max_batches:
                    return self._signal or signal.SIGTERM
        return 0

    def _finish(self, record: Record, shows_bar: bool) -> None:
        options, iteration = self._options, record.iteration
        is_last = iteration == options.max_batches
        labels = []
        period = max(_LEAST_ITERATIONS_BETWEEN_MAPS, _EPOCHS_BETWEEN_MAPS * self.pictures // options.images)
        since_first = iteration - max(period, options.burn_in)
        if self.validation and (is_last or (since_first >= 0 and since_first % period == 0)):
            detector = Detector.from_network(self.trainer.network, threshold=THRESHOLD)
            evaluation = evaluate(
                detector, self.validation[0], lambda error: warn(str(error)), difficult=self.validation[1]
            )
            self._latest_map = float(evaluation.average_precisions().mean())
            record = record._replace(map=self._latest_map)
            is_best = self._best_map is None or self._latest_map >= self._best_map
            labels += ["best"] * is_best
            if not shows_bar:
                print(
                    f"\n mean_average_precision (mAP@0.50) = {self._latest_map:f} " + "\nNew best mAP!" * is_best,
                    flush=True,
                )
        self._history.append(record)
        if iteration % (self.data.saveweights or (1000 if options.max_batches < 10000 else 10000)) == 0:
            labels.append(str(iteration))
        if labels or is_last or self.trainer.stopping or iteration % self.data.savelast == 0:
            self._save(iteration, ["last", *labels, *["final"] * is_last], shows_bar and not is_last)

    def _save(self, iteration: int, labels: list[str], quietly: bool) -> None:
        network, optimizer = self.trainer.network, self.trainer.optimizer
        weights = network.weights()
        if not all(np.isfinite(values).all() for arrays in weights.layers for values in arrays.values()):
            raise self.trainer.divergence(iteration)
        state = State(self.start.seed, iteration, self._history.table(), optimizer.state())
        for label in labels:
            path = self.backup.save(label, weights, state)
            if not quietly:
                self.report(f"Saving weights to {path}")
        if "best" in labels:
            self._best_map = self._latest_map
        if optimizer.averages:
            self.backup.save("ema", optimizer.averaged(weights), None)
        self.backup.keep_earlier(self._csv)
        self._history.save_csv(self._csv)
        while self.backup.moved:
            self.report(f"An earlier run's file is now {self.backup.moved.pop(0)}")
        try:
            for name in ("chart.png", f"chart_{self.backup.name}.png"):
                self._history.save_chart(
                    Path(name), self.backup.name, self._options.max_batches, self._options.max_chart_loss
                )
        except DarknetError as error:  # a chart is not worth a run
            warn(str(error))

    def _best_on_disk(self) -> float | None:
        """The mAP of the _best weights, if this run saved them before it was resumed."""
        path = self.backup.path("best.weights")
        state = read_state(path) if self.start.iteration and path.exists() else None
        return History(state.history).latest("map") if state and state.seed == self.start.seed else None

    @contextmanager
    def _deferring_signals(self) -> Iterator[None]:
        """Stop at the end of an iteration, when the weights are whole. A second Ctrl-C stops at once."""

        def ask_to_stop(number: int, _: object) -> None:
            if self._signal == number == signal.SIGINT and self.team.size == 1:
                raise KeyboardInterrupt
            self._signal, self.trainer.wants_to_stop = number, True

        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        previous = {number: signal.signal(number, ask_to_stop) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)


def _log_line(record: Record, seen: int, seconds_left: float) -> str:
    return (
        f" {record.iteration}: {record.loss:f}, {record.average_loss:f} avg loss, {record.rate:f} rate, "
        f"{record.seconds:f} seconds, {seen} images, {seconds_left / 3600:f} hours left"
    )
