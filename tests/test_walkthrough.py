"""Runs docs/walkthrough.md. The shipped shapes model stands in for yolov4-tiny, and drawn scenes for the photos."""

import json
import random
import re
import shlex
import shutil
from pathlib import Path

import pytest

from darknet_py.export.libraries import onnxruntime
from darknet_py.templates import sources
from darknet_py.zoo import download
from darknet_py.zoo.catalog import ZOO
from examples.shapes import NAMES, draw_scene

from .support import ROOT

PAGE = (ROOT / "docs/walkthrough.md").read_text(encoding="utf-8")
WIDTH, HEIGHT = 256, 192
SHORTER = {"train": ("--max-batches", 3, "--batch", 8, "--subdivisions", 1, "--seed", 1)}


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def write_split(folder, numbers):
    """As Roboflow exports COCO. Returns the classes in each image."""
    folder.mkdir(parents=True)
    images, annotations, classes = [], [], {}
    for number in numbers:
        image, labels = draw_scene(random.Random(number), WIDTH, HEIGHT)
        image.save(folder / (name := f"{number:03}.jpg"))
        images.append({"id": number, "file_name": name, "width": WIDTH, "height": HEIGHT})
        for kind, x, y, w, h in (map(float, line.split()) for line in labels):
            box = [(x - w / 2) * WIDTH, (y - h / 2) * HEIGHT, w * WIDTH, h * HEIGHT]
            annotations.append({"image_id": number, "category_id": int(kind) + 1, "bbox": box})
            classes.setdefault(name, []).append(int(kind))
    categories = [{"id": index, "name": name} for index, name in enumerate(NAMES, 1)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "_annotations.coco.json").write_text(json.dumps(content))
    return {name: sorted(kinds) for name, kinds in classes.items()}


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    (tmp_path / "shipped").mkdir()
    shutil.copy(ROOT / "cfgs/shapes.cfg", tmp_path / "shipped/yolov4-tiny.cfg")
    monkeypatch.setattr(sources, "_SHIPPED_CFGS", [tmp_path / "shipped"])
    files = {suffix: ZOO["yolov4-tiny"][suffix] for suffix in (".cfg", ".weights")}
    monkeypatch.setitem(ZOO, "yolov4-tiny", files)

    def fetch(_, path):
        path.parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / {".cfg": "cfgs/shapes.cfg", ".weights": "weights/shapes.weights"}[path.suffix], path)

    monkeypatch.setattr(download, "download", fetch)


def test_the_commands_lead_to_a_file_that_finds_the_objects(cli, stand_in, capsys):
    pytest.importorskip("onnx")
    write_split(Path("export/train"), range(1, 17))
    truths = write_split(Path("export/valid"), (901, 902))
    lines = "".join(blocks("sh")).splitlines()
    said = {}
    for _, command, *words in map(shlex.split, lines):
        status, out, err = cli(command, *words, *SHORTER.get(command, ()))
        assert status == 0, err
        said[command] = out + err
    assert re.findall(r"^To .*?: (.*)", said["new"], re.MULTILINE) == lines[2:4]
    assert Path("samples.jpg").exists() and Path("report.html").exists()
    frames = {Path(frame["filename"]).name: frame["objects"] for frame in json.loads(Path("found.json").read_text())}
    assert {name: sorted(NAMES.index(each["name"]) for each in found) for name, found in frames.items()} == truths

    onnxruntime()  # imported without its telemetry
    exec(blocks("python")[0], {})
    assert sorted(map(int, re.findall(r"class (\d+)", capsys.readouterr().out))) == truths["901.jpg"]
