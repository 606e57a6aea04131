"""Start-up time, throughput and peak memory of whole processes: python -m benchmarks.commands"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from .models import machine, photo, prepare

# A child's peak starts at its parent's, so a small process stands between this one and the one that is measured.
PEAK = (
    "import resource, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL, stderr=s.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def measure(arguments, folder):
    """Seconds, and the peak resident set in MB."""
    command = [sys.executable, "-S", "-c", PEAK, sys.executable, *map(str, arguments)]
    start = time.perf_counter()
    kibibytes = subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout
    return time.perf_counter() - start, int(kibibytes) * 1024 / 1e6


def table(jobs, repeats, folder):
    rounds = [{name: measure(arguments, folder) for name, arguments in jobs.items()} for _ in range(repeats)]
    for name in jobs:
        seconds, megabytes = map(statistics.median, zip(*(results[name] for results in rounds), strict=True))
        print(f"| {name} | {seconds:.2f} | {megabytes:,.0f} |", flush=True)


def main():
    print(f"{machine()}\n\n| Process | Seconds | Peak MB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        Image.fromarray(photo()).save(Path(folder, "photo.jpg"), quality=90)
        Image.fromarray(photo((6000, 4000))).save(Path(folder, "large.jpg"), quality=90)
        for count in (200, 2000):
            Path(folder, f"{count}.txt").write_text("photo.jpg\n" * count)
        cli = ["-m", "darknet_py"]
        detect = [*cli, "detect", "--device", "cpu", *prepare("yolov4-tiny", 416, folder)[:2]]
        yolov1 = prepare("yolov1", 448, folder)[:2]
        quick = {
            "`--help`": [*cli, "--help"],
            "`info`, yolov3": [*cli, "info", Path(__file__).parents[1] / "cfgs/yolov3.cfg"],
            "`import torch` alone": ["-c", "import torch"],
            "`detect`, yolov4-tiny, one picture": [*detect, "photo.jpg"],
        }
        long = {
            "the same, 24 megapixels": [*detect, "large.jpg"],
            "the same, 200 JPEGs with `-out`": [*detect, "200.txt", "-out", "result.json"],
            "the same, 2,000 JPEGs with `-out`": [*detect, "2000.txt", "-out", "result.json"],
            "`load`, yolov1 (789 MB)": ["-c", "import darknet_py, sys; darknet_py.load(*sys.argv[1:])", *yolov1],
            "`detect`, yolov1, one picture": [*cli, "detect", "--device", "cpu", *yolov1, "photo.jpg"],
        }
        table(quick, 9, folder)
        table(long, 1, folder)


if __name__ == "__main__":
    main()
