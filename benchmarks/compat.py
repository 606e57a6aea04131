"""The same script lines on `dnn` and OpenCV 4, and on `darknet` and the real darknet.py.

    python -m benchmarks.compat [NAME:SIDE ...]

The real darknet.py is the one beside $DARKNET_ALEXEYAB_LIBRARY, and is left out without it.
"""

import runpy
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import cv2

from darknet_py.backends.timing import interleaved
from darknet_py.compat import darknet, dnn
from darknet_py.parity.oracle import find_library

from .models import machine, photo, prepare

NETS = ["yolov3-tiny:416", "yolov4-tiny:416", "yolo-fastest-1.1:320"]


def forward(module, cfg, weights, side, frame):
    net = module.readNetFromDarknet(str(cfg), str(weights))
    names = net.getUnconnectedOutLayersNames()

    def run():
        net.setInput(module.blobFromImage(frame, 1 / 255, (side, side), swapRB=True))
        return net.forward(names)

    return run


def detection_model(module, cfg, weights, side, frame):
    model = module.DetectionModel(str(weights), str(cfg))
    model.setInputParams(1 / 255, (side, side), swapRB=True)
    return lambda: model.detect(frame, 0.25, 0.45)


def detect_image(module, cfg, weights, side, frame):
    network, names = module.load_net_custom(bytes(cfg), bytes(weights), 0, 1), list(map(str, range(80)))
    image = module.make_image(side, side, 3)

    def run():
        module.copy_image_from_bytes(image, cv2.resize(frame, (side, side)).tobytes())
        return module.detect_image(network, names, image, 0.25)

    return run


def main():
    scripts = [("`forward`", forward, dnn, cv2.dnn), ("`DetectionModel.detect`", detection_model, dnn, cv2.dnn)]
    if library := find_library("alexeyab"):
        real = SimpleNamespace(**runpy.run_path(str(Path(library).with_name("darknet.py"))))
        scripts.append(("`detect_image`", detect_image, darknet, real))
    darknet.set_gpu(-1)
    rows = []
    for name, side in (net.split(":") for net in sys.argv[1:] or NETS):
        with tempfile.TemporaryDirectory() as scratch:
            model = prepare(name, int(side), scratch)
            for title, script, *modules in scripts if model else ():
                runs = [script(module, *model[:2], int(side), photo()) for module in modules]
                ours, theirs = interleaved(dict(enumerate(runs))).values()
                rows.append(f"| {name} {side} | {title} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.2f}× |")
    print(f"{machine()}, OpenCV {cv2.__version__}\n")  # last, as libdarknet prints while it loads
    print("| Net | Call | darknet_py, ms | The original, ms | Speed-up |\n|---|---|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()
