"""What the error report adds to `map`: python -m benchmarks.report DATA CFG WEIGHTS [--images 5000]

The `valid` list is repeated until it has that many images.
"""

import argparse
import os
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import darknet_py
from darknet_py.data.datafile import read_data_file


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "cfg", "weights"):
        parser.add_argument(name)
    parser.add_argument("--images", type=int, default=5000)
    arguments = parser.parse_args()
    data = read_data_file(arguments.data)
    images = islice(cycle(map(os.path.abspath, data.images("valid"))), arguments.images)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "list.txt").write_text("\n".join(images))
        Path(folder, "long.data").write_text(f"valid={folder}/list.txt\n")
        start = time.perf_counter()
        result = darknet_py.evaluate(
            f"{folder}/long.data", arguments.cfg, arguments.weights, names=data.side_file("names")
        )
        print(f"{len(result.hits):,} detections, mAP@0.5 {result.map50:.4f}, COCO AP {result.coco_map:.4f}")
        result.save_plot(f"{folder}/plot.png")
        middle = time.perf_counter()
        size = result.save_report(f"{folder}/report.html").stat().st_size
        plain, added = middle - start, time.perf_counter() - middle
    print(f"map {plain:.2f} s; the report adds {added:.2f} s ({added / plain:.1%}) and has {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
