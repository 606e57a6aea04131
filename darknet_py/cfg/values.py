"""Readers for the value of one key. Each raises ValueError with the end of a sentence for the user."""

import math
import re
from collections.abc import Callable, Collection
from typing import TypeVar

from ..errors import did_you_mean

T = TypeVar("T")
MAX_INT = 2**31 - 1  # Darknet's own limit

_INTEGER = re.compile(r"([+-]?[0-9]{1,18})(\.[0-9]*)?")  # Darknet drops the fraction, and scripts do write 4800.0
_REAL = re.compile(r"([+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?)f?")


def integer(text: str, minimum: int = -MAX_INT) -> int:
    match = _INTEGER.fullmatch(text)
    if not match or not minimum <= int(match[1]) <= MAX_INT:
        raise ValueError(f"Write one whole number from {minimum:,} to {MAX_INT:,}, in plain digits.")
    return int(match[1])


def positive(text: str) -> int:
    return integer(text, minimum=1)


def natural(text: str) -> int:
    return integer(text, minimum=0)


def flag(text: str) -> bool:
    if not _INTEGER.fullmatch(text):
        raise ValueError("Write 0 or 1.")
    return integer(text) != 0


def real(text: str) -> float:
    match = _REAL.fullmatch(text)
    if not match or not math.fabs(float(match[1])) < 3.4e38:
        raise ValueError("Write one number that fits a float, with a point for decimals.")
    return float(match[1])


def list_of(read: Callable[[str], T]) -> Callable[[str], tuple[T, ...]]:
    def read_list(text: str) -> tuple[T, ...]:
        items = [item.strip() for item in text.split(",") if item.strip()]
        try:
            return tuple(read(item) for item in items or [text])
        except ValueError as error:
            raise ValueError(f"{error} Put one comma between the items of a list.") from None

    return read_list


def one_of(choices: Collection[str]) -> Callable[[str], str]:
    def read_choice(text: str) -> str:
        if text not in choices:
            raise ValueError(f"Choose from {', '.join(choices)}.{did_you_mean(text, choices)}")
        return text

    return read_choice
