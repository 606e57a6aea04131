"""A frame in to boxes out, beside OpenCV 4's Darknet importer: python -m benchmarks.latency [NAME:SIDE ...]"""

import statistics
import sys
import tempfile
import time

import cv2
import torch

import darknet_py

from .models import machine, photo, prepare

NETS = ["yolov3-tiny:416", "yolov4-tiny:416", "yolov7-tiny:416", "yolov3:416", "yolov4:608", "yolo-fastest-1.1:320"]
ROUNDS = 10
SECONDS_PER_TURN = 0.4


def interleaved(runs):
    """Median milliseconds for each. Turns last long enough that a rival's idle threads have stopped spinning."""
    samples = {name: [] for name in runs}
    for _ in range(ROUNDS):
        for name, run in runs.items():
            run()
            deadline = time.perf_counter() + SECONDS_PER_TURN
            while (start := time.perf_counter()) < deadline:
                run()
                samples[name].append(1000 * (time.perf_counter() - start))
    return {name: statistics.median(times) for name, times in samples.items()}


def compare(name, side, cfg, weights, trained):
    frame = photo()
    opencv = cv2.dnn.DetectionModel(cv2.dnn.readNetFromDarknet(str(cfg), str(weights)))
    opencv.setInputParams(1 / 255, (side, side))
    ours = darknet_py.Detector(cfg, weights, dialect="alexeyab", device="cpu")  # this dialect stretches, as OpenCV does
    runs = {"opencv": lambda: opencv.detect(frame, 0.25, 0.45)[0], "cpu": lambda: ours(frame)}
    if torch.cuda.is_available():
        on_gpu = darknet_py.Detector(cfg, weights, dialect="alexeyab")
        runs["cuda"] = lambda: on_gpu(frame)
    times = interleaved(runs)
    cells = [f"{name} {side}", "trained" if trained else "seeded", f"{len(runs['cpu']())} / {len(runs['opencv']())}"]
    cells += [f"{times['cpu']:.1f}", f"{times['opencv']:.1f}", f"{times['opencv'] / times['cpu']:.2f}×"]
    print("|", " | ".join(cells), "|", f"{times['cuda']:.2f}" if "cuda" in times else "not measured", "|", flush=True)


def main():
    print(f"{machine()}, OpenCV {cv2.__version__}\n")
    print("| Net | Weights | Boxes, ours / OpenCV's | darknet_py, ms | OpenCV, ms | Speed-up | CUDA FP16, ms |")
    print("|---|---|---|---|---|---|---|")
    for name, side in (net.split(":") for net in sys.argv[1:] or NETS):
        with tempfile.TemporaryDirectory() as scratch:
            if model := prepare(name, int(side), scratch):
                compare(name, int(side), *model)
            else:
                print(f"| {name} | left out: its cfg is not in weights/ |")


if __name__ == "__main__":
    main()
