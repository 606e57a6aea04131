import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from darknet_py import Detector

from .support import conv, net, noise, write_model, yolo

LABEL = "0 0.5 0.5 0.25 0.5\n1 0.25 0.5 0.25 0.25\n"
IMAGES = [f"images/{name}.png" for name in "abcd"]
COMMANDS = {
    "detect": ("detect", "net.cfg", "net.weights", "list.txt", "--names", "obj.names", "-out", "out.json"),
    "map": ("map", "obj.data", "net.cfg", "net.weights"),
    "train": ("train", "obj.data", "net.cfg", "net.weights", "--seed", 1),
    "check": ("check", "net.cfg", "--data", "obj.data", "--weights", "net.weights"),
}


def project_cfg(channels=3):
    body = conv(6, stride=2, batch_normalize=1) * 2 + conv(14, 1, "linear") + yolo()
    return net(32, 32, channels, batch=8, max_batches=2) + body


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def replace_in(name, old, new):
    assert old in Path(name).read_text()
    write({name: Path(name).read_text().replace(old, new, 1)})


@pytest.fixture
def project(cli):
    """A clean model and data set in the working directory."""
    write_model(Path(), project_cfg())
    write({name.replace(".png", ".txt"): LABEL for name in IMAGES})
    write({"obj.data": "classes=2\ntrain=list.txt\nnames=obj.names\n", "obj.names": "cat\ndog\n"})
    write({"list.txt": "\n".join(IMAGES) + "\n"})
    for seed, name in enumerate(IMAGES):
        Image.fromarray(noise(seed=seed)).save(name)


@pytest.fixture
def no_charts(monkeypatch):
    """Drawing them would take longer than a tiny job does."""
    monkeypatch.setattr("darknet_py.training.saver.Saver.save_charts", lambda *_, **__: None)
    monkeypatch.setattr("darknet_py.metrics.detection.DetectorEvaluation.save_plot", lambda *_: None)


@pytest.fixture
def results(cli, project, no_charts):
    """What detect, map, train and the API make of the working directory, without any path in it."""

    def run(first_image=IMAGES[0]):
        printed = {name: cli(*words) for name, words in COMMANDS.items()}
        assert all(status == 0 for status, _, _ in printed.values()), printed
        found = Detector("net.cfg", "net.weights", names="obj.names")(first_image)
        assert len(found)
        return {
            "detect": [frame["objects"] for frame in json.loads(Path("out.json").read_text(encoding="utf-8"))],
            "map": printed["map"][1],
            "train": Path("backup/net_final.weights").read_bytes(),
            "api": (np.column_stack([found.xyxy, found.confidence]).tolist(), found.class_name),
        }

    return run
