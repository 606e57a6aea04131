"""The one policy for dirty data, which every reader of a data set follows.

Real data always has a few faults: a missing image, a stray class, an `inf`. Such *isolated* faults are left out, and
one summary says so. A fault in a large part of the data is *systematic*. It comes from a wrong export or a wrong cfg,
and leaving it out would train a useless net, so the job is refused.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..errors import DarknetError, OnError, counted, warn

_A_FEW = 5
_MOST_NAMED = 3


def is_isolated(count: int, total: int) -> bool:
    """Up to a tenth of the files. In a small set also up to five, if that is at most a third, or a single one."""
    return count <= max(total // 10, min(_A_FEW, total // 3), total > 1)


@dataclass(frozen=True, slots=True)
class Fault:
    place: str  # the file, the line and what stands there
    cause: str  # what is wrong and the remedy, in the same words for faults of one kind

    def __str__(self) -> str:
        return f"{self.place} {self.cause}".strip()


@dataclass
class Faults:
    """Those of one list of images."""

    source: str
    listed_by: str = "`darknet-py check CFG --data DATA --all` lists them."
    class_advice: str = " Use a cfg with enough classes, or choose among them, as in --only-classes 0,2."
    isolated: list[Fault] = field(default_factory=list)
    systematic: list[Fault] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)

    def add(self, faults: list[Fault], affected: int, total: int, what: str, advice: str = "") -> None:
        """Judge the `faults` of `affected` files among `total`. `what` completes "3 of 60 ..." """
        if is_isolated(affected, total):
            self.isolated += faults
        else:
            self.refuse(faults, f"{affected:,} of {total:,} {what}, which is too many to leave out.{advice}")

    def refuse(self, faults: list[Fault], reason: str) -> None:
        self.systematic += faults
        commonest = Counter(fault.cause for fault in faults).most_common(1)[0][0]
        example = next(fault for fault in faults if fault.cause == commonest)
        self.refusals.append(f"{self.source}: {reason} For example, {example}")

    def settle(self) -> None:
        """What a job does: stop at a systematic fault, or else go on after one warning."""
        if self.refusals:
            raise DarknetError(self.refusals[0])
        if self.isolated:
            named, rest = self.isolated[:_MOST_NAMED], len(self.isolated) - _MOST_NAMED
            more = f" There are {rest:,} more. {self.listed_by}" if rest > 0 else ""
            count = counted(len(self.isolated), "fault is", "faults are")
            warn(f"{self.source}: {count} left out. {' '.join(map(str, named))}{more}".strip())


OnFaults = Callable[[Faults], None]  # `Faults.settle`, except that `check` lists them all


@contextmanager
def skipping_unreadable(source: str, total: int) -> Iterator[OnError]:
    """The same policy for images that turn out to be damaged only as a job decodes them."""
    faults = Faults(source, "`darknet-py check CFG --data DATA --decode --all` lists them.")

    def on_error(error: DarknetError) -> None:
        faults.isolated.append(Fault(str(error), ""))
        if not is_isolated(count := len(faults.isolated), total):
            faults.refuse(faults.isolated, f"{count:,} or more of its {total:,} images cannot be read.")
            faults.settle()

    yield on_error
    faults.settle()
