"""Darknet takes any flag with any command, and skips what it does not know. Here each such flag is named."""

import argparse
import re
from itertools import pairwise

from ...errors import DarknetError, did_you_mean, quoted, warn
from ..common import add_dont_show, count

_WITH_VALUE = """-thresh -iou_thresh -hier -points -out -out_filename -json_file_output -prefix -time_limit_sec -c -s -t
    -gpus -num_of_clusters -width -height -w -h -fps -avg -avgframes -mjpeg_port -json_port -http_post_host -chart
    -mAP_epochs"""
_BARE = """-ext_output -save_labels -letter_box -map -topk -clear -benchmark -benchmark_layers -dontdraw_bbox -show
    -show_imgs -fullscreen -dontuse_opencv -cuda_debug_sync"""
# Why a flag does nothing in any command.
_UNSUPPORTED = {
    "-mjpeg_port": "no images are served",
    "-show": "no window opens",
    "-fullscreen": "no window opens",
    "-show_imgs": "the `check` command draws augmented images",
    "-benchmark_layers": "the `bench` command times a net",
    "-chart": "the chart is saved as chart.png",
    "-mAP_epochs": "mAP is measured every 4 epochs",
    "-avg": "each frame is detected on its own",
    "-avgframes": "each frame is detected on its own",
    "-s": "every frame of a file is detected, and a live source drops stale ones",
    "-w": "a camera keeps its own size",
    "-h": "a camera keeps its own size",
    "-fps": "a camera keeps its own rate",
    "-dontuse_opencv": "OpenCV is never used",
    "-cuda_debug_sync": "set CUDA_LAUNCH_BLOCKING=1 instead",
}
# Going on without these would leave a script waiting, or with the wrong file.
_REFUSED = {
    "-json_port": "For results as they come, use -json_file_output with a name that ends in .jsonl.",
    "-http_post_host": "For results as they come, use -json_file_output with a name that ends in .jsonl.",
    "-dontdraw_bbox": "A saved video always has its boxes. Leave the flag out.",
}


def parse(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    """Adds what every Darknet command takes. The result's `flags` are all that were written."""
    parser.add_argument("-i", type=count(-1, 999), metavar="GPU", help="a GPU's number, or -1 for the CPU")
    parser.add_argument("-nogpu", action="store_const", const=-1, dest="i", help="use the CPU")
    if "-dont_show" not in parser._option_string_actions:
        add_dont_show(parser)
    known = set(parser._option_string_actions)  # argparse would read -show_x as -s how_x, so it sees no other flag
    if any(word == "-h" and after.isdecimal() for word, after in pairwise(words)):  # pjreddie's height
        known.remove("-h")
    kept, flags = [], []
    rest = filter(None, (word.rstrip("\r") for word in words))  # Darknet too bears a script with Windows line ends
    for word in rest:
        flag = word.partition("=")[0] if re.match(r"--?[^\d.-]", word) else None
        flags += [flag] if flag else []
        if flag is None or flag in known:
            kept.append(word)
        elif flag in _REFUSED:
            raise DarknetError(f"{flag} is not supported. {_REFUSED[flag]}")
        elif flag in _WITH_VALUE.split() or flag in _BARE.split():
            warn(f"{flag} has no effect here: {_UNSUPPORTED.get(flag, 'this command does not read it')}.")
            if word in _WITH_VALUE.split():
                next(rest, None)
        else:
            raise DarknetError(f"{quoted(flag)} is not a flag of this command.{did_you_mean(flag, known)} See --help.")
    arguments = parser.parse_intermixed_args(kept, argparse.Namespace(flags=flags))
    if arguments.i is not None and hasattr(arguments, "device"):
        arguments.device = arguments.device or _device(arguments.i)
    return arguments


def _device(index: int) -> str:
    import torch

    if index >= 0 and not torch.cuda.is_available():
        warn(f"-i {index} has no effect here: there is no GPU.")
    return f"cuda:{index}" if index >= 0 and torch.cuda.is_available() else "cpu"
