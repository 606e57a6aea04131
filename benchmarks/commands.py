"""Whole processes beside Darknet and OpenCV 4: python -m benchmarks.commands [start | images | nets]...

DARKNET_PROGRAM names AlexeyAB's `darknet`, built with AVX and OpenMP. Without it, its column stays empty.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from .models import ROOT, SHARED, machine, photo, prepare

# A child's peak starts at its parent's, so a small process stands between this one and the one that is measured.
PEAK = (
    "import resource, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL, stderr=s.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
OPENCV = """
import cv2, sys
model = cv2.dnn.DetectionModel(cv2.dnn.readNetFromDarknet(*sys.argv[1:3]))
model.setInputParams(1 / 255, (int(sys.argv[3]),) * 2, swapRB=True)
for path in sys.stdin:
    print(model.detect(cv2.imread(path.strip()), float(sys.argv[4]), 0.45))
"""
CLI = ["-m", "darknet_py"]
DARKNET = os.environ.get("DARKNET_PROGRAM")


def measure(arguments, folder, program=sys.executable, stdin=os.devnull):
    """Seconds, and the peak resident set in MB."""
    command = [sys.executable, "-S", "-c", PEAK, program, *map(str, arguments)]
    with open(Path(folder, stdin)) as lines:
        start = time.perf_counter()
        kibibytes = subprocess.run(command, cwd=folder, stdin=lines, check=True, capture_output=True).stdout
    return time.perf_counter() - start, int(kibibytes) * 1024 / 1e6


def row(title, runs, repeats=1):
    """`runs` are ours, Darknet's and OpenCV's, as arguments of `measure`, or None."""
    rounds = [[run and measure(*run) for run in runs] for _ in range(repeats)]
    cells = [
        "{:.2f} s, {:,.0f} MB".format(*map(statistics.median, zip(*results, strict=True))) if results[0] else ""
        for results in zip(*rounds, strict=True)
    ]
    print(f"| {title} | {' | '.join([*cells, '', ''][:3])} |", flush=True)


def listed(folder, paths, count):
    Path(folder, "list.txt").write_text("".join(f"{paths[index % len(paths)]}\n" for index in range(count)))


def detecting(folder, name, side, threshold=0.25, with_peers=True):
    """The three ways to detect in list.txt."""
    cfg, weights, _ = prepare(name, side, folder)
    classes = 20 if name == "yolov1" else 80
    Path(folder, "net.names").write_text("".join(f"{index}\n" for index in range(classes)))
    Path(folder, "net.data").write_text(f"classes={classes}\nnames=net.names\nvalid=list.txt\n")
    flags = ["-thresh", threshold, "-out", "result.json"]
    ours = [*CLI, "detect", cfg, weights, "list.txt", *flags, "--device", "cpu", "--dialect", "alexeyab"], folder
    darknet = ["detector", "test", "net.data", cfg, weights, *flags, "-dont_show"], folder, DARKNET, "list.txt"
    opencv = ["-c", OPENCV, cfg, weights, side, threshold], folder, sys.executable, "list.txt"
    return [ours, with_peers and DARKNET and darknet, with_peers and name != "yolov1" and opencv]


def start(folder):
    row("`--help`", [([*CLI, "--help"], folder)], 9)
    row("`info`, yolov3", [([*CLI, "info", ROOT / "cfgs/yolov3.cfg"], folder)], 9)
    row("`import torch` alone", [(["-c", "import torch"], folder)], 9)
    listed(folder, ["photo.jpg"], 1)
    row("`detect`, one image", detecting(folder, "yolov4-tiny", 416), 9)
    for name, side in (("yolov4-tiny", 416), ("yolov4", 608)):
        row(f"`export`, {name}", [([*CLI, "export", *prepare(name, side, folder)[:2], f"{name}.onnx"], folder)])


def images(folder):
    """Each job also at ten times the size, which the peers are spared."""
    photos = sorted((SHARED / "data/coco-sample").rglob("*.jpg")) or ["photo.jpg"]
    Image.fromarray(photo((6000, 4000))).save(Path(folder, "large.jpg"), quality=90)
    Image.fromarray(np.tile(photo((128, 96)), (6, 6, 1))).save(Path(folder, "crowd.jpg"), quality=90)
    jobs = (
        ("JPEGs", photos, 1000, 0.25),
        ("24-megapixel JPEGs", ["large.jpg"], 10, 0.25),
        ("crowded JPEGs at threshold 0.005", ["crowd.jpg"], 100, 0.005),
    )
    for title, paths, few, threshold in jobs:
        for count in (few, 10 * few):
            listed(folder, paths, count)
            row(f"`detect`, {count:,} {title}", detecting(folder, "yolov4-tiny", 416, threshold, count == few))
    arguments = ["map", "net.data", *prepare("yolov4-tiny", 416, folder)[:2]]
    for count in (500, 5000) if SHARED.is_dir() else ():
        listed(folder, photos, count)
        darknet = count == 500 and DARKNET and (["detector", *arguments], folder, DARKNET)
        row(f"`map`, {count:,} JPEGs", [([*CLI, *arguments, "--device", "cpu"], folder), darknet])


def nets(folder):
    for name, side in (("yolov1", 448), ("yolov2", 608), ("yolov4", 608)):
        runs = detecting(folder, name, side)
        for count in (1, 20):
            listed(folder, ["photo.jpg"], count)
            row(f"`detect`, {name}, {count} image{'s' * (count > 1)}", runs)


if __name__ == "__main__":
    print(f"{machine()}\n\n| Process | darknet_py | Darknet | OpenCV 4 |\n|---|---|---|---|")
    for group in sys.argv[1:] or ["start", "images", "nets"]:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["XDG_CACHE_HOME"] = scratch
            Image.fromarray(photo()).save(Path(scratch, "photo.jpg"), quality=90)
            {"start": start, "images": images, "nets": nets}[group](scratch)
