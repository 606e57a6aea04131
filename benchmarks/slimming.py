"""What `slim` gains and costs: python -m benchmarks.slimming DATA CFG WEIGHTS FOLDER [SPEEDUP ...]

Each speed-up's model is made in FOLDER unless it is there. A speed-up of 1 only adds the same training.
All are then timed in turns on one validation image, beside OpenVINO FP32 on the original.
"""

import sys
from functools import partial
from pathlib import Path

import darknet_py
from darknet_py.backends.timing import interleaved
from darknet_py.cfg.graph import read_graph
from darknet_py.data.datafile import read_data_file
from darknet_py.io.images import to_pixels

from .latency import peers
from .models import machine


def main(data, cfg, weights, folder, *speedups):
    models = {"original": (cfg, weights)}
    for speedup in speedups or ("1", "2", "3"):
        name = Path(folder, f"speedup-{speedup}")
        models[f"--speedup {speedup}"] = files = Path(f"{name}.cfg"), Path(f"{name}.weights")
        if not files[0].exists():
            print(darknet_py.slim(data, cfg, weights, name, speedup=float(speedup), device="cpu"))

    graph, data_file = read_graph(cfg, weights), read_data_file(data)
    frame = to_pixels(data_file.validation(graph)[0].images[0], graph.input.channels).copy()
    int8 = {"precision": "int8", "calibration": data_file.find("train")}
    runs, scores = {"peer": peers(graph, cfg, weights, frame)["OpenVINO FP32"]}, {}
    for name, files in models.items():
        for precision, options in (("fp32", {"device": "cpu"}), ("int8", int8)):
            detector = darknet_py.Detector(*files, names=data_file.find("names"), **options)
            detector.warm_up()
            runs[name, precision] = partial(detector, frame)
            scores[name, precision] = darknet_py.evaluate(data, *files, **options).map50
    times = interleaved(runs, 10, 0.15)

    print(f"{machine()}. OpenVINO FP32 takes {times['peer']:.2f} ms for the original.\n")
    print("| Model | MB | ms | Against the original | Against OpenVINO | mAP@0.5 | int8 ms | int8 mAP@0.5 |")
    print("|---" * 8 + "|")
    for name, files in models.items():
        own, megabytes = times[name, "fp32"], Path(files[1]).stat().st_size / 1e6
        speed = f"{own:.2f} | {times['original', 'fp32'] / own:.2f}× | {times['peer'] / own:.2f}×"
        in_int8 = f"{times[name, 'int8']:.2f} | {scores[name, 'int8']:.3f}"
        print(f"| {name} | {megabytes:.1f} | {speed} | {scores[name, 'fp32']:.3f} | {in_int8} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
