"""Checking a whole project: the cfg, then the weights, then the data set."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

from ..cfg.graph import Graph
from ..data.datafile import ClassChoice
from ..io import kinds
from ..io.outputs import encode_image, save
from .cfg import Reading, check_cfg
from .data import Survey, check_data
from .findings import Findings
from .images import image_problems
from .training import check_training
from .weights import check_weights

_notes = logging.getLogger(__name__)


@dataclass(frozen=True)
class CheckResult:
    findings: Findings
    survey: Survey  # what could be read of the data set
    trainable: Graph | None  # the net, if its cfg has no error

    @property
    def has_errors(self) -> bool:
        return self.findings.counts["error"] > 0

    def lines(self) -> Iterator[str]:
        yield from self.survey.table()
        yield from self.findings.lines()
        yield self.findings.summary

    def save_sheet(self, path: str, seed: int = 0) -> None:
        """Draw augmented training samples with their boxes, so that one can see whether the labels fit."""
        if not (self.trainable and "train" in self.survey.lists):
            _notes.info("No sheet is drawn until the cfg and the training list can be read.")
            return
        from .sheet import draw_sheet  # the only check that needs torch

        with self.findings.attempt():
            sheet = draw_sheet(self.trainable, self.survey.lists["train"], self.survey.names, seed)
            content = encode_image(sheet, path, kinds.SHEET)
            _notes.info("Saved %s", save(path, kinds.SHEET, content, inputs=self.survey.images))


def check_project(
    cfg: str,
    data: str | None = None,
    weights: str | None = None,
    *,
    dialect: str | None = None,
    only_classes: ClassChoice | None = None,
    decode_all: bool = False,
    list_all: bool = False,
) -> CheckResult:
    """Run the other commands' readers, going on past each error. With `data`, the project must also be trainable."""
    findings = Findings(list_all)
    on_untrainable = findings.error if data else findings.warning
    reading = check_cfg(cfg, weights, dialect, findings, on_untrainable)
    classes = _class_count(reading, findings) if reading else None
    if reading:
        _notes.info(reading.graph.dialect_line)
        check_training(reading, findings, on_untrainable)
    trainable = reading.graph if reading and not findings.counts["error"] else None
    if weights:
        check_weights(weights, reading, bool(data), findings)
    survey = Survey()
    if data:
        graph = reading.graph if reading and (reading.is_sound or reading.graph.heads) else None
        survey = check_data(data, graph, classes, findings, only_classes)
        with findings.attempt():
            for problem in image_problems(survey.images, decode_all):
                findings.error(problem)
    return CheckResult(findings, survey, trainable)


def _class_count(reading: Reading, findings: Findings) -> int | None:
    """A detector's class count, if each head states it properly and they agree."""
    heads = reading.graph.heads
    with findings.attempt():
        if heads and not any(reading.is_guessed(head, "classes") for head in heads):
            return reading.graph.classes
    return None
