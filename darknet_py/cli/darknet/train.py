"""Darknet's `detector train` and `classifier train`, which are both the `train` command."""

import argparse
import warnings

from ...cfg.dialect_choice import Evidence
from ...cfg.dialects import ALEXEYAB
from ...cfg.graph import read_graph
from .. import train
from ..common import report
from ..train import EXAMPLE, add_arguments
from .forks import alexeyab_flag

__all__ = ["EXAMPLE", "add_arguments", "run"]


def run(arguments: argparse.Namespace) -> int:
    flag = None if arguments.dialect else alexeyab_flag(arguments)
    if flag and _suits_either_fork(arguments):
        report(f"The files suit either fork, but only AlexeyAB's program has {flag}.")
        arguments.dialect = ALEXEYAB.name
    return train.run(arguments)


def _suits_either_fork(arguments: argparse.Namespace) -> bool:
    with warnings.catch_warnings(action="ignore"):  # training reads the cfg again, and warns then
        return read_graph(arguments.cfg, arguments.weights).dialect_evidence is Evidence.NONE
