from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from darknet_py.augment.detector_sampling import Augmenter
from darknet_py.cfg.graph import read_graph
from darknet_py.data.cache import ImageCache
from darknet_py.data.dataset import read_dataset
from darknet_py.results.plots import training_chart
from examples import shapes

from .support import conv, net, section, write_cfg, yolo

SIZE = (96, 64)
SCHEDULE = {"batch": 4, "subdivisions": 2, "max_batches": 6, "learning_rate": 0.001, "decay": 0.01, "hue": 0.1}
_CHARTS = {}


def training_cfg(classes=3, dropout=0.2, first=None, second=None, head=None, **net_keys):
    body = conv(4, stride=2, batch_normalize=1, **first or {}) + section("dropout", probability=dropout)
    body += conv(6, stride=2, batch_normalize=1, **second or {}) + conv(6, stride=2, batch_normalize=1)
    return (
        net(32, 32, **SCHEDULE | net_keys) + body + conv(2 * (classes + 5), 1, "linear") + yolo(classes, **head or {})
    )


def floats(path="backup/net_final.weights"):
    return np.fromfile(path, np.float32, offset=20)


@pytest.fixture
def quick_charts(monkeypatch):
    """Drawing a chart takes longer than these runs do, so only the first of each kind is drawn."""

    def chart(title, **keys):
        kind = keys["max_batches"] > 0, len(keys["iterations"]) > 1, keys["rates"].any(), np.isnan(keys["scores"]).all()
        if kind not in _CHARTS:
            _CHARTS[kind] = training_chart(title, **keys)
        return _CHARTS[kind]

    monkeypatch.setattr("darknet_py.training.history.training_chart", chart)


@pytest.fixture
def data(tmp_path, monkeypatch, quick_charts):
    """A small data set in the working directory."""
    monkeypatch.chdir(tmp_path)
    return shapes.write(tmp_path, 6, 3, (64, 56))


@pytest.fixture
def train(cli, data):
    def run(*words, fails=False, **cfg_keys):
        write_cfg(Path(), training_cfg(**cfg_keys))
        status, out, err = cli("train", data.name, "net.cfg", *words, "--device", "cpu")
        assert bool(status) == fails, err
        return err if fails else out + err

    return run


@pytest.fixture
def draw(tmp_path):
    def run(pixels, label="", head=None, count=24, channels=3, budget=1 << 30, **net_keys):
        Image.fromarray(pixels).save(tmp_path / "a.png")
        (tmp_path / "a.txt").write_text(label)
        (tmp_path / "list.txt").write_text("a.png")
        graph = read_graph(write_cfg(tmp_path, net(*SIZE, channels, **net_keys) + conv(14) + (head or yolo(jitter=0))))
        run.cache = ImageCache(read_dataset(str(tmp_path / "list.txt"), 2, graph.dialect), channels, budget)
        augmenter = Augmenter(graph, run.cache)
        return [augmenter.sample(SIZE, np.random.default_rng(seed)) for seed in range(count)]

    return run
