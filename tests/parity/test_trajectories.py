"""The train and map commands against runs of the real Darknet."""

import csv
import re
import shutil

import numpy as np
import pytest

from ..support import ROOT, SHARED, needs_shared, official_weights

pytestmark = needs_shared
TRAJECTORIES = ["alexeyab-yolo-iou", "alexeyab-yolo-mse", "alexeyab-yolo-newcoords"]
TRAJECTORIES += ["pjreddie-detection", "pjreddie-region", "pjreddie-yolo"]


@pytest.mark.parametrize("name", TRAJECTORIES)
def test_training_follows_darknet(name, cli, tmp_path):
    source = SHARED / "trajectories" / name
    shutil.copytree(source, tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    tmp_path.chmod(0o700)
    options = "--dialect", name.split("-")[0], "--precision", "fp32"
    status, out, err = cli("train", "case.data", "net.cfg", "start.weights", *options)
    assert status == 0, err
    files = ["start.weights", "end.weights", "backup/net_final.weights"]
    start, end, ours = (np.fromfile(tmp_path / file, np.float32, offset=20) for file in files)
    assert (tmp_path / files[2]).read_bytes()[:20] == (tmp_path / files[1]).read_bytes()[:20]
    ends = np.cumsum([int(size) for size in re.findall(r"\d+", (source / "sizes.txt").read_text())])
    errors = [
        np.linalg.norm(a) / np.linalg.norm(b)
        for a, b in zip(*(np.split(ours - end, ends[:-1]), np.split(end - start, ends[:-1])), strict=True)
    ]
    overall = np.linalg.norm(ours - end) / np.linalg.norm(end - start)
    assert overall <= 1e-3 and max(errors) <= 2e-3
    expected = [
        [float(row["loss"]), float(row["rate"])]
        for row in csv.DictReader((source / "log.csv").read_text().splitlines())
    ]
    printed = np.array(re.findall(r"(?m)^ \d+: (\S+), \S+ avg loss, (\S+) rate", out), float)
    np.testing.assert_allclose(printed, expected, rtol=1e-3)


@pytest.mark.parametrize("name", ["bccd", "coco-sample"])
def test_map_equals_darknets(name, cli, tmp_path):
    folder = SHARED / "data" / name
    if name == "bccd":
        files = [folder / "bccd.data", folder / "yolo-fastest-bccd.cfg", folder / "yolo-fastest-bccd.weights"]
    else:
        files = [folder / "coco.data", ROOT / "cfgs/yolov4-tiny.cfg", official_weights("yolov4-tiny")]
    status, out, _ = cli("map", *files, "--precision", "fp32")
    expected = (SHARED / "expected" / f"map-{name}.txt").read_text()
    ours, theirs = (float(re.search(r"mAP@0.50\) = ([\d.]+)", text)[1]) for text in (out, expected))
    assert status == 0 and ours == pytest.approx(theirs, abs=0.002)
    assert re.sub(r"[\d.]+", "0", out).endswith(re.sub(r"[\d.]+", "0", expected))
    assert (tmp_path / "precision_recall.png").exists()
