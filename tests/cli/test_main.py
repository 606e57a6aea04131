import json
import subprocess
import sys

import pytest

from darknet_py.cli.main import COMMANDS

from ..support import ROOT

TINY = ROOT / "cfgs/yolov3-tiny.cfg"


@pytest.mark.parametrize("words", [["--help"], ["info", TINY], *([name, "--help"] for name in COMMANDS)], ids=str)
def test_help_and_info_import_nothing_heavy(words):
    command = [sys.executable, "-X", "importtime", "-m", "darknet_py", *words]
    run = subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "argparse" in imported and not imported & {"torch", "numpy", "PIL", "tqdm"}
    assert "--help" not in words or "example:" in run.stdout


def test_the_layer_table(cli):
    status, out, err = cli("info", TINY)
    assert status == 0 and err.startswith("Dialect: pjreddie")
    assert out.splitlines()[2].split() == ["0", "convolutional", "3x3/1", "leaky", "416x416x16", "464", "0.150"]
    assert "24 layers, 8,852,366 parameters, 5.565 GFLOPs" in out


def test_info_as_json(cli):
    described = json.loads(cli("info", "--json", TINY, "--dialect", "alexeyab", "--size", "640x352")[1])
    assert (described["dialect"], described["weight_floats"], len(described["layers"])) == ("alexeyab", 8858734, 24)
    assert (described["layers"][-1]["shape"], described["net"]["batch"]) == ([255, 22, 40], "64")


@pytest.mark.parametrize(
    "words, message",
    [
        (["detetc"], "Did you mean 'detect'"),
        (["info", "gone.cfg"], "gone.cfg: cannot be read"),
        (["info", TINY, "-x"], "-x"),
        (["info", TINY, "rtsp://me:secret@127.0.0.1/a"], "arguments: rtsp://127.0.0.1\n"),
    ],
)
def test_mistakes(words, message, cli):
    status, out, err = cli(*words)
    assert status != 0 and not out and message in err
