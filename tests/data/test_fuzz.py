"""Damaged files raise nothing but DarknetError, and `check` misses nothing that a reader refuses.

FUZZ_ROUNDS=100 runs a hundred times as many cases.
"""

import io
import os
import random
import warnings
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from darknet_py import DarknetError
from darknet_py.cfg.dialects import PJREDDIE
from darknet_py.cfg.graph import read_graph
from darknet_py.cfg.net import Net
from darknet_py.cfg.sections import LAYER_SPECS
from darknet_py.data.datafile import read_data_file
from darknet_py.data.dataset import read_dataset
from darknet_py.io.images import to_pixels, upright_size
from darknet_py.io.names import read_names
from darknet_py.weights import read_starting_weights, read_weights, require_valid

from ..detector_project import COMMANDS, project_cfg, write
from ..parity.miniatures import miniature
from ..support import noise

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 1))
VALUES = ["0", "1", "2", "3", "-1", "-99", ".5", "1e9", "1e30", "1e-40", "2000000000", "nan", "x", "", ",", "1,2", "~"]
PIECES = [b"\0", b"\xff\xfe", b"\xff\xff\xff\x7f", b"\r", b"\n", b"=", b"[", b"#", b"..", b"/" * 3, b"9" * 5000]


def damaged(data, r):
    for _ in range(r.randint(1, 3)):
        at = r.randint(0, min(len(data), r.choice([24, 200, len(data)])))
        piece = r.choice([r.choice(PIECES), r.choice(VALUES).encode(), r.randbytes(r.randint(1, 4))])
        data = data[:at] + piece + r.choice([data[at:], data[at + len(piece) :], data[at + len(piece) :], b""])
    return data


def mistyped(text, r):
    """Real sections and keys in odd places, with odd values."""
    lines = text.splitlines()
    for _ in range(r.randint(1, 3)):
        at = r.randrange(len(lines))
        name = next((line.strip("[]") for line in lines[at::-1] if line.startswith("[")), "")
        spec = next((spec for spec in LAYER_SPECS if name in spec.section_names), Net)
        key = r.choice([lines[at].partition("=")[0], r.choice(list(spec.known_keys()))])
        header = f"[{r.choice(LAYER_SPECS).section_names[0]}]"
        lines.insert(at + r.randint(0, 1), header if r.random() < 0.15 else f"{key}={r.choice(VALUES)}")
    return "\n".join(lines)


def is_read(reader):
    with warnings.catch_warnings(action="ignore"):
        try:
            reader()
        except DarknetError:
            return False
    return True


def test_cfgs(cli):
    r, outcomes = random.Random(0), set()
    for _ in range(100 * ROUNDS):
        text = r.choice([project_cfg(), miniature(r.choice(["pjreddie", "alexeyab"]), r.randrange(24))])
        write({"net.cfg": mistyped(text, r) if r.random() < 0.8 else damaged(text.encode(), r)})
        outcomes.add(readable := is_read(lambda: read_graph("net.cfg")))
        status, out, err = cli("check", "net.cfg")
        assert "error" not in err and (readable or (status == 1 and ": error: " in out))
    assert outcomes == {True, False}


def read_everything():
    data = read_data_file("obj.data")
    assert data.backup_folder() and (not data.names_file or all(read_names(data.find("names"))))
    found = []
    assert np.isfinite(read_dataset(data.find("train"), 2, PJREDDIE, found.append).rows).all()
    if found[0].isolated or found[0].refusals:
        raise DarknetError("it has faults, which `check` must report")


def read_both_ways():
    graph = read_graph("net.cfg", "net.weights")
    read_starting_weights("net.weights", graph, np.random.default_rng(0))
    require_valid("net.weights", graph, read_weights("net.weights", graph))


@pytest.mark.parametrize(
    "name, reader",
    [
        *((name, read_everything) for name in ("obj.data", "obj.names", "list.txt", "images/a.txt")),
        ("net.weights", read_both_ways),
    ],
)
def test_data_sets_and_weights(name, reader, project, cli):
    r, clean, outcomes = random.Random(0), Path(name).read_bytes(), set()
    for number in range(75 * ROUNDS):
        write({name: damaged(clean, r)})
        outcomes.add(readable := is_read(reader))
        if number % 5 == 0:
            _, out, err = cli(*COMMANDS["check"])
            assert "error" not in err and (readable or not out.endswith("0 errors, 0 warnings\n"))
    assert outcomes == {True, False}


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "TIFF", "WEBP"])
def test_images(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1 << 20)
    r, clean, exif, path, outcomes = random.Random(0), io.BytesIO(), Image.Exif(), tmp_path / "image", set()
    exif[0x0112] = 6
    Image.fromarray(noise(8, 8)).save(clean, kind, exif=exif)
    for number in range(100 * ROUNDS):
        path.write_bytes(damaged(clean.getvalue(), r) if number else clean.getvalue())
        outcomes.add(is_read(lambda: (upright_size(path), to_pixels(path, 3))))
    assert outcomes == {True, False}
