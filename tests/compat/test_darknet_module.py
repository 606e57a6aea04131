"""`darknet` against the real darknet.py modules."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from darknet_py import DarknetError, DarknetWarning
from darknet_py.compat import darknet
from darknet_py.parity.oracle import find_library

from ..support import noise
from .material import recorded
from .record import run_module
from .scripts import IMAGES, SCRIPTS, flattened


def assert_same(ours, theirs):
    assert len(theirs) > 20
    assert ours == [pytest.approx(part, rel=1e-3, abs=1e-3) if type(part) is float else part for part in theirs]


@pytest.mark.parametrize("name", SCRIPTS)
def test_scripts_get_what_they_got(name, folder):
    assert_same(flattened(SCRIPTS[name](darknet)), recorded(name))


def test_against_the_live_module(folder):
    pytest.importorskip("cv2")  # darknet.py imports it
    library = find_library("alexeyab")
    if not (library and library.with_name("darknet.py").exists()):
        pytest.skip("there is no darknet.py beside an alexeyab libdarknet here")
    assert_same(flattened(SCRIPTS["frames"](darknet)), run_module(library.with_name("darknet.py"), "frames", folder))


def test_load_net_places_boxes_rightly_for_scripts_of_either_fork(folder):
    network, meta = darknet.load_net("pj.cfg", "pj.weights"), darknet.load_meta("obj.data")
    image = darknet.load_image(IMAGES[3])
    darknet.predict_image(network, image)
    pjreddie_style = darknet.get_network_boxes(network, image.w, image.h, 0.5, 0.5, None, 0, None)
    alexeyab_style = darknet.get_network_boxes(network, image.w, image.h, 0.5, 0.5, None, 0, None, 0)
    assert len(pjreddie_style) and np.array_equal(pjreddie_style.rows, alexeyab_style.rows)
    best = darknet.remove_negatives_faster(pjreddie_style, meta.names, len(pjreddie_style))
    assert [name for name, _, _ in best] == [meta.names[row.best_class_idx] for row in pjreddie_style if any(row.prob)]


def test_threads_share_a_network_and_images_keep_their_memory(folder):
    network, names, _ = darknet.load_network("ab.cfg", "obj.data", "ab.weights")
    expected = [darknet.detect_image(network, names, darknet.load_image(path)) for path in IMAGES]
    images = [darknet.load_image(path) for path in IMAGES * 3]
    gc.collect()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda image: darknet.detect_image(network, names, image), images)) == expected * 3


@pytest.mark.parametrize("box", [(30, 40, 20, 10), (0, 0, 30, 30), (90, 70, 50, 50), (-90, 500, 9, 9), (9, 9, 0, 0)])
def test_drawing_has_opencv_s_rectangle(box):
    cv2 = pytest.importorskip("cv2")
    frame = np.zeros((60, 80, 3), np.uint8)
    corners = darknet.bbox2points(box)
    outline = cv2.rectangle(frame.copy(), corners[:2], corners[2:], (10, 20, 250), 1)
    assert darknet.draw_boxes([("dog", "91.5", box)], frame, {"dog": (10, 20, 250)}) is frame
    assert np.array_equal(frame[outline.any(2)], outline[outline.any(2)])
    assert np.array_equal(frame[max(20, corners[1]) :], outline[max(20, corners[1]) :])  # the label is above


def test_perform_detect_draws(folder):
    result = darknet.performDetect(IMAGES[0], 0.5, "ab.cfg", "ab.weights", "obj.data", makeImageOnly=True)
    assert result["image"].shape == (150, 200, 3) and result["caption"].count("<br/>") == len(result["detections"]) - 1


def test_mistakes_are_explained(folder):
    network, names, _ = darknet.load_network("ab.cfg", "obj.data", "ab.weights")
    for call, message in (
        (lambda: darknet.copy_image_from_bytes(darknet.make_image(4, 4, 3), b"abc"), "3 bytes for an IMAGE of 4x4x3"),
        (lambda: darknet.detect_image(network, names, noise()), "ndarray is not an IMAGE"),
        (lambda: darknet.detect_image(network, names, darknet.IMAGE()), "no pixels"),
        (lambda: darknet.detect_image(network, names, darknet.make_image(9, 9, 1)), "takes 3 channels"),
        (lambda: darknet.get_network_boxes(network, 9, 9, 0.5, 0.5, None, 0, None, 0), "predict_image first"),
        (lambda: darknet.load_image(b"gone.jpg", 0, 0), "gone.jpg"),
    ):
        with pytest.raises(DarknetError, match=message):
            call()


def test_too_few_names_do_not_block_a_script(folder):
    (folder / "four.data").write_text("classes=4\nnames=obj.names\n")
    with pytest.warns(DarknetWarning, match="3 names"):
        assert darknet.load_meta("four.data") == (4, [b"circle", b"square", b"triangle", b"3"])
    with pytest.warns(DarknetWarning):
        _, names, colours = darknet.load_network("v1.cfg", "obj.data", "v1.weights")
    assert names[2:4] == ["triangle", "3"] and len(colours) == 20
