import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from .support import conv, live_library, net, section

PATTERNS = ("rows", "columns", "checks")
TREE = "animal -1\nplant -1\ncat 0\ndog 0\nfern 1\noak 1\npug 3\ncollie 3\n"


def classifier_cfg(classes=3, ending=None, width=16, height=16, channels=3, **net_keys):
    keys = {"batch": 8, "subdivisions": 2, "max_batches": 4, "learning_rate": 0.05} | net_keys
    body = conv(8, batch_normalize=1) + section("maxpool", size=2, stride=2) + conv(8, batch_normalize=1)
    body += conv(classes, 1, "linear") + section("avgpool")
    return net(width, height, channels, **keys) + body + (ending or section("softmax"))


def pattern(kind, random):
    """Stripes or checks of any two colours, in an image of any shape."""
    y, x = np.indices(random.integers(20, 30, 2)) // 4
    is_light = {"rows": y, "columns": x, "checks": x + y}[kind] % 2
    return np.where(is_light[..., None], random.integers(150, 256, 3), random.integers(0, 100, 3)).astype(np.uint8)


def write_data(images, labels, valid=None, **keys):
    """In the working directory. `images` maps paths to pixels."""
    for path, pixels in (images | (valid or {})).items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    for name, lines in {"train.list": images, "valid.list": valid or images, "labels.list": labels}.items():
        Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    keys = {"classes": len(labels), "train": "train.list", "valid": "valid.list", "labels": "labels.list"} | keys
    Path("net.data").write_text("".join(f"{key}={value}\n" for key, value in keys.items()))


@pytest.fixture
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def patterns():
    random = np.random.default_rng(0)
    train, valid = (
        {f"{folder}/{number}_{kind}.png": pattern(kind, random) for kind in PATTERNS for number in range(count)}
        for folder, count in (("train", 20), ("valid", 10))
    )
    write_data(train, PATTERNS, valid, top=2)


@pytest.fixture(params=["pjreddie", "alexeyab"])
def darknet(request):
    """Runs `darknet classifier ...` of a fork, which is named in its `dialect`."""
    library = live_library(request.param)
    program = shutil.which("darknet", path=library.parent) or (request.param == "pjreddie" and shutil.which("darknet"))
    if not program:
        pytest.skip(f"there is no {request.param} program here")

    def run(*words):
        command = [program, "classifier", *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout

    def predict(*words):
        """Each printed name's probability."""
        text = run("predict", *words)
        shares = {name: float(percent) / 100 for percent, name in re.findall(r"(?m)^ *([\d.]+)%: (.+)$", text)}
        return shares or {name: float(p) for name, p in re.findall(r"(?m)^(?:\d+, )?(.+): (\d\.\d+)(?:, .*)?$", text)}

    run.dialect, run.predict = request.param, predict
    return run
