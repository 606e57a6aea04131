"""A folder such as a Darknet user has, around our own shapes model and images."""

import json
import re
import shutil
import struct
from pathlib import Path

from ..support import ROOT, conv, net, section, write_cfg, write_model

HERE = Path(__file__).parent
SHAPES = ROOT / "cfgs/shapes.cfg", ROOT / "weights/shapes.weights"
IMAGES = sorted((HERE / "pictures").glob("*.png"))  # drawn and labelled by examples/shapes.py
RECORDED = HERE / "recorded.json"
_STEM = net(32, 32, batch=1, subdivisions=1) + conv(8, stride=2, batch_normalize=1)
_SEEDED = {
    "v1": _STEM
    + section("connected", output=4 * 25, activation="logistic")
    + section("detection", classes=20, coords=4, side=2, num=1, sqrt=1),
    "kinds": _STEM + conv(3, 1, "linear") + section("avgpool") + section("softmax"),
}


def fill(folder):
    """ab.* is the shapes model. pj.* is the same without AlexeyAB's keys and header; v1.* and kinds.* are seeded."""
    shutil.copytree(HERE / "pictures", folder / "pictures")
    (folder / "results").mkdir()
    (folder / "new").mkdir()
    shutil.copy(IMAGES[2], folder / "new/a.png")
    cfg, weights = SHAPES[0].read_text().replace("batch=32", "batch=1"), SHAPES[1].read_bytes()
    write_cfg(folder, cfg, "ab.cfg")
    write_cfg(folder, re.sub(r"(?m)^(scale_x_y|iou_normalizer|nms_kind|iou_loss|iou_thresh)=.*", "", cfg), "pj.cfg")
    (folder / "ab.weights").write_bytes(weights)
    (folder / "pj.weights").write_bytes(struct.pack("<3i", 0, 2, 0) + weights[12:])
    for name, text in _SEEDED.items():
        for path in write_model(folder, text):
            path.rename(path.with_stem(name))
    (folder / "list.txt").write_text("".join(f"pictures/{path.name}\n" for path in IMAGES))
    (folder / "obj.names").write_text("circle\nsquare\ntriangle\n")
    (folder / "kinds.list").write_text("11\n12\n13\n")  # in the images' names
    (folder / "three.txt").write_text("".join(f"pictures/{path.name}\n" for path in IMAGES[:3]))
    data = "classes=3\ntrain=list.txt\nvalid=list.txt\nnames=obj.names\n"
    (folder / "obj.data").write_text(data)
    (folder / "coco.data").write_text(data + "eval=coco\n")
    (folder / "kinds.data").write_text(data.replace("list.txt", "three.txt") + "labels=kinds.list\ntop=2\n")
    return folder


def recorded(name):
    return json.loads(RECORDED.read_text())[name]
