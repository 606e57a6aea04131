"""Whole models against Darknet: seeded ones live, trained ones by its stored detections."""

import ctypes
import json
import re

import numpy as np
import pytest

import darknet_py
from darknet_py.cfg.graph import read_graph
from darknet_py.ops.resize import to_batch

from ..support import (
    ROOT,
    SHARED,
    as_rows,
    conv,
    live_library,
    needs_shared,
    net,
    noise,
    official_weights,
    unmatched,
    write_cfg,
)


@pytest.mark.parametrize("name, layers", [("yolov1", 32), ("yolov2", 32), ("yolov3", 107), ("yolov4-tiny", 38)])
def test_every_layer_of_a_whole_net(name, layers, cli, tmp_path):
    """On a small image: at the cfg's own size, Darknet takes half a minute for yolov3."""
    text = re.sub(r"(?m)^(width|height) *=.*", r"\1=128", (ROOT / "cfgs" / f"{name}.cfg").read_text())
    cfg = write_cfg(tmp_path, text)
    status, out, err = cli("verify", cfg, "--library", live_library(read_graph(cfg).dialect.name))
    assert status == 0, out + err
    assert out.count(" ok\n") == layers


@needs_shared
@pytest.mark.parametrize("name", ["yolov3-tiny", "yolov4-tiny", "yolo-fastest-1.1"])
@pytest.mark.filterwarnings("ignore:.*were trained with mask=1,2,3")
def test_trained_models_find_darknets_boxes(name, cli, tmp_path):
    if name.startswith("yolo-fastest"):
        model = [SHARED / "models/yolo-fastest" / f"{name}.{suffix}" for suffix in ("cfg", "weights")]
    elif name == "yolov3-tiny":  # Darknet's boxes were found with its own cfg, which has mask=0,1,2
        model = [SHARED / "cfgs/pjreddie/yolov3-tiny.cfg", official_weights(name)]
    else:
        model = [ROOT / "cfgs" / f"{name}.cfg", official_weights(name)]
    expected = json.loads((SHARED / "expected" / f"{name}.json").read_text())
    images = [SHARED / "images" / image for image in expected]
    assert cli("detect", *model, *images, "-out", "result.json", "--precision", "fp32")[0] == 0
    frames = json.loads((tmp_path / "result.json").read_text())
    detector = darknet_py.Detector(*model, precision="fp32")
    for image, frame, rows in zip(images, frames, expected.values(), strict=True):
        written = [[o["class_id"], o["confidence"], *o["relative_coordinates"].values()] for o in frame["objects"]]
        assert unmatched(np.array(written), np.array(rows)) == 0
        assert unmatched(as_rows(detector(image)), np.array(rows)) == 0


class CImage(ctypes.Structure):
    _fields_ = (("w", ctypes.c_int), ("h", ctypes.c_int), ("c", ctypes.c_int), ("data", ctypes.POINTER(ctypes.c_float)))


@pytest.mark.parametrize("letter_box", [0, 1])
@pytest.mark.parametrize("height, width", [(48, 64), (35, 21), (95, 330), (11, 17), (142, 64), (1, 5)])
def test_images_are_fitted_as_darknet_fits_them(height, width, letter_box, tmp_path):
    """These heights avoid the bug by which Darknet blackens the last row."""
    library = ctypes.CDLL(str(live_library()))
    fit = library.letterbox_image if letter_box else library.resize_image
    fit.restype = CImage
    pixels = noise(height, width)
    planes = np.ascontiguousarray(pixels.transpose(2, 0, 1), np.float32) / 255
    fitted = fit(CImage(width, height, 3, planes.ctypes.data_as(ctypes.POINTER(ctypes.c_float))), 64, 48)
    graph = read_graph(write_cfg(tmp_path, net(64, 48) + conv(1)))
    np.testing.assert_allclose(
        to_batch([pixels], graph, fit="letterbox" if letter_box else "stretch")[0][0],
        np.ctypeslib.as_array(fitted.data, (3, 48, 64)),
        atol=1e-4,
    )
