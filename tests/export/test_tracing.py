"""Both of torch's exporters, and the program around them."""

import subprocess
import sys

import numpy as np
import pytest

import darknet_py
from darknet_py import Detector
from darknet_py.export import tracing
from darknet_py.export.model import export_onnx

from ..parity.miniatures import miniature
from ..support import as_rows, detector_cfg, noise, unmatched, write_model


@pytest.fixture
def successor(monkeypatch):
    monkeypatch.setattr(tracing, "has_torchscript_exporter", lambda: False)


def test_the_successor_writes_an_end_to_end_file(successor, tmp_path):
    files = write_model(tmp_path, detector_cfg(nms_kind="greedynms"))
    path = export_onnx(darknet_py.load(*files), tmp_path / "net.onnx", end_to_end=True, fit="letterbox").path
    ours, expected = Detector(path)(noise(70, 41)), Detector(*files, letterbox=True)(noise(70, 41))
    assert len(expected) > 10 and unmatched(as_rows(ours), as_rows(expected)) == 0


def test_the_successor_traces_a_net_for_any_batch(successor, tmp_path):
    network = darknet_py.load(*write_model(tmp_path, miniature("alexeyab", 13), dialect="alexeyab"), dialect="alexeyab")
    assert export_onnx(network, tmp_path / "net.onnx").error < 1e-4
    session = tracing.libraries.session(str(tmp_path / "net.onnx"))
    for batch in (1, 3):
        assert len(session.run(None, {"images": np.ones((batch, *network.graph.input), np.float32)})[0]) == batch


HOST = """
import sys, warnings, torch, darknet_py
from darknet_py.export.model import export_onnx

network = darknet_py.load(*sys.argv[1:3])
filters, random_state = list(warnings.filters), torch.get_rng_state()
export_onnx(network, sys.argv[3], end_to_end=True)
assert warnings.filters == filters and torch.equal(torch.get_rng_state(), random_state)
torch.onnx.export(torch.nn.Linear(2, 2), (torch.ones(1, 2),), sys.argv[3], dynamo=False)
"""


def test_the_host_program_is_left_as_it_was(tmp_path):
    files = write_model(tmp_path, detector_cfg(nms_kind="greedynms"))
    subprocess.run([sys.executable, "-c", HOST, *files, tmp_path / "net.onnx"], check=True)
