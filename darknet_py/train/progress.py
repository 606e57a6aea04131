"""A bar on a terminal, and Darknet's log lines in a pipe."""

import math
import sys

from tqdm import tqdm

from ..files import discard_stdout
from .history import Record


class Progress:
    def __init__(self, done: int, total: int, latest_map: float) -> None:
        self.shows_bar = sys.stdout.isatty()
        self.lost_reader = False  # as when Ctrl-C also ends the `tee` behind the pipe
        self._total, self._latest_map = total, latest_map
        self._pace = self._loss = math.nan
        self._bar = tqdm(initial=done, total=total, disable=not self.shows_bar, file=sys.stdout)

    def iteration(self, record: Record, seen: int) -> None:
        self._pace = record.seconds if math.isnan(self._pace) else 0.95 * self._pace + 0.05 * record.seconds
        self._loss = record.average_loss
        self._describe()
        self._bar.update()
        self._log(
            f" {record.iteration}: {record.loss:f}, {record.average_loss:f} avg loss, {record.rate:f} rate, "
            f"{record.seconds:f} seconds, {seen} images, "
            f"{self._pace * (self._total - record.iteration) / 3600:f} hours left"
        )

    def precision(self, value: float, is_best: bool) -> None:
        self._latest_map = value
        self._describe()
        self._log(f"\n mean_average_precision (mAP@0.50) = {value:f} " + "\nNew best mAP!" * is_best)

    def close(self) -> None:
        self._bar.close()

    def _describe(self) -> None:
        precision = "" if math.isnan(self._latest_map) else f", mAP {self._latest_map:.1%}"
        self._bar.set_postfix_str(f"loss {self._loss:.4g}{precision}", refresh=False)

    def _log(self, line: str) -> None:
        try:
            if not self.shows_bar:
                print(line, flush=True)
        except BrokenPipeError:
            discard_stdout()
            self.lost_reader = True
