"""The -gpus option."""

import argparse
import re


def add_gpus(parser: argparse.ArgumentParser, help: str = "share the images among these GPUs") -> None:
    parser.add_argument("-gpus", "--gpus", type=_gpus, metavar="0,1", help=help)


def _gpus(text: str) -> list[int]:
    numbers = [int(number) for number in text.split(",")] if re.fullmatch(r"[0-9]{1,3}(,[0-9]{1,3})*", text) else []
    if not numbers or len(set(numbers)) < len(numbers):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of different GPU numbers, such as 0,1")
    return numbers
