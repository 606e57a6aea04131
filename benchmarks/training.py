"""Training speed and what it learns: python -m benchmarks.training [speed | bccd | yolov1 | scale]..."""

import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import torch

import darknet_py
from darknet_py.training.settings import tuned_for
from examples import shapes

from .commands import measure
from .models import ROOT, SHARED, machine

BCCD = SHARED / "data/bccd"
BCCD_MODEL = [BCCD / "yolo-fastest-bccd.cfg", BCCD / "yolo-fastest.conv.109"]


def train(folder, *arguments):
    """The median seconds of an iteration, the last loss, and the last mAP if it was measured."""
    command = [sys.executable, "-m", "darknet_py", "train", *map(str, arguments)]
    log = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
    seconds = statistics.median(map(float, re.findall(r"(\S+) seconds", log)))
    precision = re.findall(r"\(mAP@0.50\) = (\S+)", log)
    return seconds, float(re.findall(r"(\S+) avg loss", log)[-1]), float(precision[-1]) if precision else None


def bccd_data(folder):
    path = Path(folder, "bccd.data")
    path.write_text(f"train={BCCD}/train.txt\nvalid={BCCD}/valid.txt\nbackup={folder}/backup\n")
    return path


def bare_pass(tuned):
    """In a process of its own: the network's forward and backward pass alone, channels-last, on a ready batch."""
    network = darknet_py.load(BCCD_MODEL[0]).train().to(memory_format=torch.channels_last)
    images = torch.rand(network.graph.training.batch, *network.graph.input).contiguous(
        memory_format=torch.channels_last
    )
    times = []
    with tuned_for(images.device) if tuned else nullcontext():
        for _ in range(25):
            start = time.perf_counter()
            network.zero_grad()
            sum(output.sum() for output in network(images)).backward()
            times.append(time.perf_counter() - start)
    print(statistics.median(times))


def speed(folder):
    def bare(tuned):
        code = f"from benchmarks.training import bare_pass; bare_pass({tuned})"
        return float(subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True, capture_output=True).stdout)

    arguments = [bccd_data(folder), *BCCD_MODEL, "--max-batches", 60, "--device", "cpu"]
    rounds = [(train(folder, *arguments)[0], bare(False), bare(True)) for _ in range(3)]
    ours, plain, tuned = map(statistics.median, zip(*rounds, strict=True))
    print(f"yolo-fastest on BCCD: {ours:.3f} s an iteration; a bare pass {plain:.3f} s ({ours / plain:.2f}×), ", end="")
    print(f"or {tuned:.3f} s with the trainer's allocator settings ({ours / tuned:.2f}×)")


def bccd(folder):
    precisions = [train(folder, bccd_data(folder), *BCCD_MODEL, "-map", "--seed", seed)[2] for seed in (1, 2, 3)]
    print(f"yolo-fastest on BCCD: mAP@0.5 {precisions}, mean {statistics.mean(precisions):.3f}")
    if torch.cuda.is_available():
        seconds, _, precision = train(folder, bccd_data(folder), BCCD / "yolov4-tiny-bccd.cfg", "-map", "--seed", 1)
        print(f"yolov4-tiny on BCCD: mAP@0.5 {precision}, {seconds:.3f} s an iteration")


def yolov1(folder):
    data = shapes.write(Path(folder, "shapes"), 4000, 300)
    precision = train(folder, data, ROOT / "examples/shapes-yolov1.cfg", "-map", "--seed", 1)[2]
    print(f"Reduced YOLOv1 on shapes, from scratch: mAP@0.5 {precision}")
    data.write_text("train=train.txt\n")
    cfg = SHARED / "cfgs/annotated-yolov1.cfg" if SHARED.is_dir() else ROOT / "cfgs/yolov1.cfg"
    seconds, loss, _ = train(folder, data, cfg, "--subdivisions", 8, "--max-batches", 3, "--seed", 1)
    print(f"Full YOLOv1, three iterations of 64 images: average loss {loss}, {seconds:.1f} s each")


def scale(folder):
    """Many images, as links to a few."""
    data = shapes.write(Path(folder), 100, 1, (640, 480))
    for count in (10_000, 100_000):
        for number in range(count):
            for suffix in (".jpg", ".txt"):
                Path(folder, f"{count}-{number}{suffix}").symlink_to(f"images/train-{number % 100}{suffix}")
        Path(folder, "train.txt").write_text("".join(f"{count}-{number}.jpg\n" for number in range(count)))
        for iterations in (1, 300):
            command = ["-m", "darknet_py", "train", data, ROOT / "cfgs/shapes.cfg", "--cache", 500]
            seconds, megabytes = measure([*command, "--max-batches", iterations], folder)
            print(f"{count:,} images, a 500 MB cache, {iterations} iterations: {seconds:.1f} s, {megabytes:,.0f} MB")


if __name__ == "__main__":
    print(machine())
    for name in sys.argv[1:] or ["speed", "bccd", "yolov1", "scale"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"speed": speed, "bccd": bccd, "yolov1": yolov1, "scale": scale}[name](scratch)
