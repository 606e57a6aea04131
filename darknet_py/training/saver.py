"""What a run leaves on disk: checkpoints, the history of its iterations, and the chart."""

import filecmp
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..errors import DarknetError, warn
from ..utils.files import writing
from .checkpoints import Backup, State, read_state
from .history import History
from .progress import Wording
from .start import Start
from .trainer import Trainer


class Saver:
    def __init__(self, trainer: Trainer, start: Start, folder: Path, chart_folder: Path, wording: Wording) -> None:
        self._trainer, self._start, self._chart_folder, self._wording = trainer, start, chart_folder, wording
        self.backup = Backup(folder, trainer.network.graph)
        self._csv = self.backup.path("history.csv")
        if start.state:
            self.history = History(start.state.history)
        else:
            self.history = History.from_csv(self._csv, start.iteration) if start.iteration else History()
        self.best_score: float | None = None

    @contextmanager
    def opened(self, is_main: bool) -> Iterator[None]:
        if is_main:
            self.backup.check()
            self.best_score = self._best_on_disk()
            last, resumes = self.backup.path("last.weights"), self._start.resumes
            if resumes and last.exists() and filecmp.cmp(resumes, last, shallow=False):
                self.backup.adopt("last.weights", "ema.weights", "history.csv")
            if self.best_score is not None:
                self.backup.adopt("best.weights")
        yield

    def save(self, labels: list[str]) -> list[Path]:
        """Saves the latest iteration as NAME_LABEL.weights, for each label."""
        iteration, optimizer = int(self.history.latest("iteration")), self._trainer.optimizer
        weights = self._trainer.network.weights()
        if not all(np.isfinite(values).all() for arrays in weights.layers for values in arrays.values()):
            raise self._trainer.divergence(iteration)
        paths = self.backup.save(
            labels, weights, State(self._start.seed, iteration, self.history.table(), optimizer.state())
        )
        if optimizer.averages:
            self.backup.save(["ema"], optimizer.averaged(weights), None)
        self.backup.keep_earlier(self._csv)
        self.history.save_csv(self._csv)
        self._save_charts()
        return paths

    def _save_charts(self) -> None:
        options = self._trainer.network.graph.training
        chart = self.history.chart(
            self.backup.name, options.max_batches, options.max_chart_loss, self._wording.chart_label
        )
        try:
            for name in ("chart.png", f"chart_{self.backup.name}.png"):
                with writing(self._chart_folder / name) as file:
                    file.write(chart)
        except DarknetError as error:  # a chart is not worth a run
            warn(str(error))

    def _best_on_disk(self) -> float | None:
        """The score of the _best weights, if this run saved them before it was resumed."""
        path = self.backup.path("best.weights")
        state = read_state(path) if self._start.iteration and path.exists() else None
        return History(state.history).latest("map") if state and state.seed == self._start.seed else None
