"""`detect` on a file from `export --end-to-end`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from ..support import ROOT
from ..videos import make_video, played
from .test_detect import frames, save

WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from darknet_py.cli.main import program; program()"


def test_every_input_and_output_without_torch(model, cli):
    pytest.importorskip("onnxruntime")
    assert cli("export", *model, "net.onnx", "--end-to-end")[0] == 0
    make_video(Path(save("set/a.png")).with_name("b.mp4"), [0, 40])
    options = ["set", "--tile-size", "32", "-thresh", ".2", "--track", "--classes", "1", "-i", "-1"]
    assert cli("detect", *model, *options, "-out", "out.json")[0] == 0
    outputs = ["-out", "onnx.json", "--save", "drawn", "--save-labels"]
    command = [sys.executable, "-c", WITHOUT_TORCH, "detect", "net.onnx", *options, *outputs]
    run = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert run.returncode == 0, run.stderr
    for ours, theirs in zip(json.loads(Path("onnx.json").read_text()), frames(), strict=True):
        scores = [[each["confidence"] for each in frame["objects"]] for frame in (ours, theirs)]
        assert scores[0] and scores[0] == pytest.approx(scores[1], abs=1e-3)
    assert len(played("drawn/b.mp4")) == 2 and Path("drawn/a.jpg").exists() and Path("set/a.txt").read_text()
