"""A row of figures for each iteration, as a CSV file and a chart."""

import csv
import math
from array import array
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import warn
from ..results.plots import Line, chart_png
from ..utils.files import read_lines, writing

_MAX_MEGABYTES = 1024


class Record(NamedTuple):
    iteration: int
    loss: float
    average_loss: float
    rate: float
    seconds: float
    iou: float  # of the boxes that truths were assigned to
    objectness: float  # of the same
    recall: float  # the share of them with an IoU over .5
    map: float = math.nan  # a classifier has its top-1 accuracy here


class History:
    def __init__(self, table: np.ndarray | None = None) -> None:
        self._values = array("d", b"" if table is None else table.astype(np.float64).tobytes())
        self._saved_rows = 0

    @classmethod
    def from_csv(cls, path: Path, last_iteration: int) -> "History":
        """For weights without a side file: what an earlier run logged up to them."""
        lines = list(filter(None, read_lines(path, "training history", _MAX_MEGABYTES))) if path.exists() else []
        try:
            rows = [[float(cell or "nan") for cell in row] for row in csv.reader(lines[1:])]
            table = np.array(rows).reshape(len(rows), len(Record._fields))
        except (ValueError, csv.Error):
            warn(f"{path}: this is no longer as training wrote it, so the history starts afresh.")
            return cls()
        return cls(table[table[:, 0] <= last_iteration])

    def append(self, record: Record) -> None:
        self._values.extend(record)

    def table(self) -> np.ndarray:
        return np.array(self._values).reshape(-1, len(Record._fields))

    def column(self, name: str) -> np.ndarray:
        return np.array(self._values[Record._fields.index(name) :: len(Record._fields)])

    def latest(self, name: str) -> float:
        """NaN if it was never measured."""
        values = self.column(name)
        return float(np.append(math.nan, values[~np.isnan(values)])[-1])

    def save_csv(self, path: Path) -> None:
        """Whole the first time, and only the new rows after that."""
        row = ",".join(["%d", *["%.7g"] * (len(Record._fields) - 1)]) + "\n"
        saved, table = self._saved_rows * path.exists(), self.table()
        with writing(path, append=saved > 0) as file:
            if not saved:
                file.write(",".join(Record._fields).encode() + b"\n")
            file.writelines((row % tuple(values)).replace("nan", "").encode() for values in table[saved:])
        self._saved_rows = len(table)

    def chart(self, title: str, max_batches: int, top_loss: float, score_name: str) -> bytes:
        iterations, losses, precisions = (self.column(name) for name in ("iteration", "average_loss", "map"))
        lines = [Line(f"average loss {losses[-1]:.4g}", iterations, losses)]
        if (measured := ~np.isnan(precisions)).any():
            label = f"{score_name}, best {precisions[measured].max():.1%}"
            lines.append(Line(label, iterations[measured], precisions[measured], on_right=True))
        # The first losses are huge, and would flatten the rest.
        top_loss = top_loss or float(f"{3 * np.median(losses):.1g}") or 1
        return chart_png(title, "iteration", max_batches or iterations[-1], top_loss, lines)
