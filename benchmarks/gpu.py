"""Every GPU figure, beside PyTorch's own ways: python -m benchmarks.gpu [network | detector | accuracy | training]...

Each is taken on the default path and, with DARKNET_PY_UNTRIED_GPU=1, on the fused one. `--cpu` only tries the script.
"""

import os
import resource
import statistics
import sys
import tempfile
import time
from itertools import repeat

import torch

import darknet_py
from darknet_py.backends.eager.backend import EagerBackend
from darknet_py.backends.rewrite import rewrite
from darknet_py.backends.triton import OPT_IN
from darknet_py.cfg.graph import read_graph
from darknet_py.data.dataset import read_dataset
from darknet_py.errors import fail
from darknet_py.metrics.average_precision import THRESHOLD, evaluate
from darknet_py.ops.resize import to_batch
from darknet_py.weights import read_weights

from .commands import measure
from .models import SHARED, find, photo, prepare
from .training import BCCD, bccd_data, train

IS_TRIAL = "--cpu" in sys.argv
DEVICE = "cpu" if IS_TRIAL else "cuda"
NETS = {"yolov4-tiny": 64} if IS_TRIAL else {"yolov4-tiny": 416, "yolov7-tiny": 416, "yolov3": 416, "yolov4": 608}
PATHS = ("default", "fused")


def take_path(path):
    os.environ[OPT_IN] = str(PATHS.index(path))


def milliseconds(run, calls=200):
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        run()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[calls // 10 :])


def replayed_milliseconds(forward, images):
    if IS_TRIAL:
        return milliseconds(lambda: forward(images), 3)
    from triton.testing import do_bench_cudagraph

    for _ in range(3):
        forward(images)
    return do_bench_cudagraph(lambda: forward(images), rep=200, return_mode="median")


def models(folder):
    return [(name, side, *model[:2]) for name, side in NETS.items() if (model := prepare(name, side, folder))]


@torch.inference_mode()
def network(folder):
    from darknet_py.backends.triton.network import FusedNetwork
    from darknet_py.backends.triton.tuning import Tuner

    print("| Net | Batch | CUDA graph, ms | torch.compile + graph, ms | Fused, ms | Against compile | Ways chosen |")
    ratios = []
    for name, side, cfg, weights in models(folder):
        graph = read_graph(cfg, weights)
        program = EagerBackend(rewrite(graph), read_weights(weights, graph), torch.device(DEVICE), torch.float16)
        for batch in (1, 32):
            images = to_batch([photo((side, side))] * batch, graph, program.device)[0].half()
            torch.compiler.reset()
            compiled, tuner = torch.compile(program, dynamic=False, disable=IS_TRIAL), Tuner({})
            fused = program if IS_TRIAL else FusedNetwork(program, images, tuner)
            times = [replayed_milliseconds(forward, images) for forward in (program, compiled, fused)]
            ratios.append(times[1] / times[2])
            ways = sorted(way.split()[0] for way in tuner.choices.values())
            chosen = ", ".join(f"{ways.count(way)} {way}" for way in dict.fromkeys(ways))
            cells = [name, batch, *(f"{each:.3f}" for each in times), f"{ratios[-1]:.2f}×", chosen]
            print("|", " | ".join(map(str, cells)), "|", flush=True)
            print(*tuner.rejected[:5], sep="\n", file=sys.stderr)
    print(f"Geometric mean against torch.compile: {statistics.geometric_mean(ratios):.2f}×")


def detector(folder):
    print("| Net | Path | Batch 1, ms | Stream, images/s | Warm start, s | Growth of peak memory in the stream, MB |")
    opening, _ = measure(["-c", f"import torch; torch.ones(1, device='{DEVICE}')"], folder)
    for name, side, cfg, weights in models(folder):
        frame, frames = photo((side, side)), 64 if IS_TRIAL else 100_000 if name == "yolov4-tiny" else 6400
        for path in PATHS:
            take_path(path)
            found = darknet_py.Detector(cfg, weights, device=DEVICE)
            found.warm_up()
            sum(1 for _ in found.stream(repeat(frame, 320)))
            single = milliseconds(lambda found=found, frame=frame: found(frame))
            before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
            pace = sum(1 for _ in found.stream(repeat(frame, frames))) / (time.perf_counter() - start)
            growth = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1000
            code = f"import darknet_py as d, numpy; f = d.Detector(r'{cfg}', r'{weights}', device='{DEVICE}')\n"
            warm, _ = measure(["-c", f"{code}for _ in range(3): f(numpy.zeros({frame.shape}, 'uint8'))"], folder)
            cells = f"{single:.3f} | {pace:,.0f} | {warm - opening:.1f} | {growth:.0f}"
            print(f"| {name} | {path} | {cells} |", flush=True)


def accuracy(folder):
    jobs = [
        (SHARED / "data/coco-sample/valid.txt", find("yolov4-tiny.cfg"), find("yolov4-tiny.weights")),
        (BCCD / "valid.txt", BCCD / "yolo-fastest-bccd.cfg", BCCD / "yolo-fastest-bccd.weights"),
    ]
    for images, cfg, weights in jobs:
        for precision, path in (("fp32", "default"), *(("fp16", path) for path in PATHS if not IS_TRIAL)):
            take_path(path)
            found = darknet_py.Detector(cfg, weights, device=DEVICE, precision=precision, threshold=THRESHOLD)
            found.warm_up()
            dataset = read_dataset(str(images), found.graph.classes, found.graph.dialect)
            mean = evaluate(found, dataset, fail).average_precisions().mean()
            print(f"{cfg.stem}, {precision}, {path}: mAP@0.5 {mean:.4f}", flush=True)


def training(folder):
    short = ["--max-batches", 2, "--batch", 2, "--subdivisions", 1, "--size", 64] if IS_TRIAL else []
    for precision, path in (("fp32", "default"), ("bf16", "default"), ("bf16", "fused")):
        options = ["--device", DEVICE, "--precision", precision, "--seed", 1, *short]
        take_path(path)
        start = time.perf_counter()
        seconds, _, mean = train(folder, bccd_data(folder), BCCD / "yolov4-tiny-bccd.cfg", "-map", *options)
        whole = f"{time.perf_counter() - start:.0f} s in all, mAP@0.5 {mean}"
        print(f"yolov4-tiny on BCCD, {precision}, {path}: {1000 * seconds:.1f} ms an iteration, {whole}", flush=True)
        for name in () if IS_TRIAL else ("yolov1", "yolov3", "yolov4"):
            cfg = find(f"{name}.cfg")
            seconds, *_ = train(folder, bccd_data(folder), cfg, "--max-batches", 30, *options)
            print(f"{cfg.stem}, {precision}, {path}: {1000 * seconds:.0f} ms an iteration", flush=True)


if __name__ == "__main__":
    if not (IS_TRIAL or torch.cuda.is_available()):
        sys.exit("There is no GPU, so nothing is measured.")
    print(f"{'A trial on the CPU' if IS_TRIAL else torch.cuda.get_device_name()}, torch {torch.__version__}")
    groups = {group.__name__: group for group in (network, detector, accuracy, training)}
    for wanted in [word for word in sys.argv[1:] if word != "--cpu"] or groups:
        with tempfile.TemporaryDirectory() as scratch:
            groups[wanted](scratch)
