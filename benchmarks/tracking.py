"""The tracker's time for a frame, beside a detector's: python -m benchmarks.tracking CFG WEIGHTS"""

import sys
import time

import numpy as np

from darknet_py import Detections, Detector
from darknet_py.inference.tracking import Tracker

FRAMES = 100


def crowd(count):
    """Frames of objects that cross the image in straight lines, and cover a third of it. A tenth go unseen in each."""
    random = np.random.default_rng(0)
    starts, ends = random.uniform(0.05, 0.95, (2, count, 2))
    sizes, classes = np.full((count, 2), min(0.2, (3 * count) ** -0.5)), random.integers(3, size=count)
    for share in np.linspace(0, 0.3, FRAMES):
        seen = random.random(count) > 0.1
        boxes = np.hstack([starts + share * (ends - starts), sizes])[seen].astype(np.float32)
        yield Detections.from_relative(boxes, np.ones(len(boxes), np.float32), classes[seen], "abc", (1280, 720))


def milliseconds(work, items):
    start = time.perf_counter()
    for item in items:
        work(item)
    return 1000 * (time.perf_counter() - start) / len(items)


def main():
    detector = Detector(*sys.argv[1:3])
    detector.warm_up()
    detecting = milliseconds(detector, [np.zeros((720, 1280, 3), np.uint8)] * FRAMES)
    print(f"detector: {detecting:.1f} ms")
    for count in (5, 20, 100, 500):
        tracker = Tracker()
        tracking = milliseconds(tracker.update, list(crowd(count)))
        print(
            f"{count} objects: {tracking:.2f} ms ({tracking / detecting:.1%}); counted {sum(tracker.counts.values())}"
        )


if __name__ == "__main__":
    main()
