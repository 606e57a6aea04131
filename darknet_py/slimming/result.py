"""What `slim` returns and prints."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

_MOST_LOSS = 0.01


class Figures(NamedTuple):
    milliseconds: float  # from a frame to its boxes or classes
    megabytes: float  # of the weights
    gflops: float
    score: float  # mAP@0.5, or a classifier's top-1 accuracy


@dataclass(frozen=True)
class Slimmed:
    cfg: Path
    weights: Path
    before: Figures
    after: Figures
    score_name: str
    wanted_speedup: float

    @property
    def speedup(self) -> float:
        return self.before.milliseconds / self.after.milliseconds

    def __str__(self) -> str:
        row = "{:8}  {:8.2f}  {:10.2f}  {:7.3f}  {:7.4f}"
        lines = [
            f"{'':8}  frame ms  weights MB   GFLOPs  {self.score_name:>7}",
            row.format("original", *self.before),
            row.format("slim", *self.after),
            f"It is {self.speedup:.2f} times as fast"
            + (f", short of the {self.wanted_speedup:g} asked for." if self._is_short else "."),
        ]
        if (loss := self.before.score - self.after.score) > _MOST_LOSS:
            smaller = 1 + (min(self.wanted_speedup, self.speedup) - 1) / 2
            remedy = f"a smaller speed-up, such as --speedup {smaller:.2g}, or " if smaller >= 1.05 else ""
            lines.append(f"It is less accurate: {self.score_name} fell by {loss:.3f}. Try {remedy}more --max-batches.")
        return "\n".join(lines)

    @property
    def _is_short(self) -> bool:
        return self.wanted_speedup > max(1, round(self.speedup, 2))
