"""Both of torch's exporters, and the program around them."""

import subprocess
import sys

import darknet_py
from darknet_py import Detector
from darknet_py.export import tracing
from darknet_py.export.model import export_onnx

from ..parity.miniatures import miniature
from ..support import as_rows, detector_cfg, noise, unmatched, write_model
from .runtimes import in_opencv_5, in_openvino, relative_rows


def test_the_successor_writes_an_end_to_end_file(tmp_path, monkeypatch):
    """The net is traced and checked on two images, and here runs on one."""
    monkeypatch.setattr(tracing, "has_torchscript_exporter", lambda: False)
    files = write_model(tmp_path, miniature("alexeyab", 6), dialect="alexeyab")  # two heads, and NMS in a loop
    network = darknet_py.load(*files, dialect="alexeyab")
    path = export_onnx(network, tmp_path / "net.onnx", end_to_end=True, fit="letterbox", threshold=0.1).path
    image = noise(70, 41, network.graph.input.channels)
    ours, expected = Detector(path)(image), Detector.from_network(network, letterbox=True)(image, 0.1)
    assert len(expected) > 10 and unmatched(as_rows(ours), as_rows(expected)) == 0
    for runtime in (in_openvino, in_opencv_5):
        (((detections,),),) = runtime([(path, [image])], tmp_path)
        assert unmatched(relative_rows(detections, image), as_rows(expected)) == 0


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
