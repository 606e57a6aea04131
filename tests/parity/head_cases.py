"""Seeded heads with inputs and truths: crowded cells, collisions, empty images, cell borders and non-square grids."""

import random
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

import darknet_py
from darknet_py.cfg.header import Header

from ..support import ROOT, TREE, conv, net, section, write_cfg

COUNT = 84
BATCH, MOST_TRUTHS = 3, 12
STATISTICS = r"Avg \(?IOU: (\S+?)\)?,.*?count: (\d+)"


def scales(r):
    names = ("coord_scale", "object_scale", "noobject_scale", "class_scale")
    return {name: r.choice([0.5, 1, 5]) for name in names} | {"rescore": r.randint(0, 1), "softmax": r.randint(0, 1)}


def yolo_keys(r, dialect, classes):
    keys = {"num": 4, "anchors": [1, 1.5, 2, 1.2, 2.2, 2.6, 4, 3], "mask": r.choice([[0, 1, 2], [3, 1]])}
    keys |= {"ignore_thresh": r.choice([0.2, 0.5]), "truth_thresh": r.choice([1, 1, 0.4])}
    if dialect == "pjreddie":
        return keys
    optional = {
        **{name: r.choice([0.07, 0.4, 2]) for name in ("iou_normalizer", "obj_normalizer", "cls_normalizer")},
        "iou_thresh": 0.213,
        "scale_x_y": r.choice([1.05, 2]),
        "max_delta": r.choice([0.3, 2]),
        "new_coords": 1,
        "objectness_smooth": 1,
        "label_smooth_eps": 0.1,
        "focal_loss": 1,
        "show_details": 0,
        "counters_per_class": [r.randint(0, 40) for _ in range(classes)],
    }
    chosen = {name: value for name, value in optional.items() if r.random() < 0.4}
    return keys | chosen | {"iou_loss": r.choice(["mse", "iou", "giou", "diou", "ciou"])}


class HeadCase(NamedTuple):
    folder: Path
    network: darknet_py.Network
    inputs: np.ndarray
    truths: np.ndarray

    @classmethod
    def make(cls, dialect, number, folder):
        r, random_array = random.Random(f"{dialect} {number}"), np.random.default_rng(number).random
        kind = ["yolo", "region", "yolo", "detection", "yolo", "Gaussian_yolo", "region"][number % 7]
        kind = "yolo" if (kind, dialect) == ("Gaussian_yolo", "pjreddie") else kind
        classes, width, height = r.randint(1, 4), r.randint(3, 6), r.randint(3, 6)
        if kind == "yolo":
            keys = yolo_keys(r, dialect, classes)
            channels = len(keys["mask"]) * (classes + 5)
        elif kind == "Gaussian_yolo":
            keys = yolo_keys(r, dialect, classes) | {"uc_normalizer": r.choice([0.1, 1])}
            keys = {name: keys[name] for name in keys if name not in ("new_coords", "focal_loss", "show_details")}
            channels = len(keys["mask"]) * (classes + 9)
        elif kind == "region":
            keys = scales(r) | {"num": 2, "anchors": [1, 1.4, 2.5, 2], "thresh": 0.3, "bias_match": r.randint(0, 1)}
            if dialect == "alexeyab" and number % 7 == 6:
                classes, keys["tree"] = len(TREE), "net.tree"
            channels = 2 * (classes + 5)
            if dialect == "alexeyab" and keys["softmax"]:
                keys["focal_loss"] = r.randint(0, 1)
        else:
            keys = scales(r) | {
                "num": 3,
                "side": width,
                "coords": 4,
                "sqrt": r.randint(0, 1),
                "forced": int(number % 4 == 0),
            }
            height, channels = width, classes + 15
        Path(folder).mkdir(exist_ok=True)
        if kind != "detection" and r.random() < 0.3:
            keys["map"] = "net.map"
            Path(folder, "net.map").write_text("".join(f"{r.randrange(classes)}\n" for _ in range(classes)))
        text = (
            net(width, height, channels, batch=BATCH)
            + conv(channels, 1, "linear")
            + section(kind, classes=classes, **keys)
        )
        network = darknet_py.load(write_cfg(folder, text), dialect=dialect)
        network.layers[0].weight.data = torch.eye(channels)[:, :, None, None]
        network.header = Header((0, 2, 0), r.choice([0, 12800 - BATCH]))
        network.save_weights(Path(folder, "net.weights"))

        inputs = random_array((BATCH, channels, height, width), np.float32)
        if kind != "detection" and not keys.get("new_coords"):
            inputs = 3 * inputs - 1.7
        truths = np.zeros((BATCH, MOST_TRUTHS, 5), np.float32)
        for rows, count in zip(truths, (MOST_TRUTHS, 0, r.randint(1, 5)), strict=True):
            crowd = r.uniform(0.2, 0.8), r.uniform(0.2, 0.8)
            for row in rows[:count]:
                crowded = [centre + r.uniform(-0.04, 0.04) for centre in crowd]
                on_border = r.randrange(1, width) / width, r.randrange(1, height) / height
                centre = r.choice([crowded, crowded, on_border, (r.uniform(0.01, 0.99), r.uniform(0.01, 0.99))])
                row[:] = r.randrange(classes), *centre, r.uniform(0.03, 0.7), r.uniform(0.03, 0.7)
        side = width if kind == "detection" else 0
        limit = network.graph.heads[0].train_options.max_boxes
        np.savez(Path(folder, "case.npz"), inputs=inputs, truths=truths, side=side, classes=classes, max_boxes=limit)
        return cls(Path(folder), network, inputs, truths)


def ask(library, cases):
    """For each case: the printed loss, mean IoU and count, then the flat delta."""
    command = [sys.executable, "-m", "tests.parity.head_oracle", library, *(case.folder for case in cases)]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    # AlexeyAB's [yolo] and [Gaussian_yolo] report on stderr, every other head on stdout.
    by_stream = iter(re.findall(STATISTICS, run.stdout)), iter(re.findall(STATISTICS, run.stderr))
    answers = []
    for case in cases:
        head = case.network.graph.heads[0]
        printed = next(by_stream[head.kind.endswith("yolo") and head.dialect.name == "alexeyab"])
        with np.load(case.folder / "reply.npz") as reply:
            answers.append(np.array([reply["loss"], *map(float, printed), *reply["delta"]], np.float32))
    return answers
