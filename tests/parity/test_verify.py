import numpy as np
import pytest
from PIL import Image

from darknet_py.parity.compare import relative_error

from ..support import conv, detector_cfg, live_library, net, noise, unmatched, write_cfg


def test_a_users_model_and_image(model, cli, tmp_path):
    Image.fromarray(noise()).save(tmp_path / "a.png")
    status, out, _ = cli("verify", *model, "--image", "a.png", "--library", live_library())
    assert (status, out.count(" ok\n")) == (0, 4)


def test_a_difference_fails_and_names_the_layer(cli, tmp_path):
    cfg = write_cfg(tmp_path, net() + conv(4) + conv(4, 1, stride=2))
    status, out, err = cli("verify", cfg, "--library", live_library())
    assert (status, out.count("DIFFERS")) == (1, 1)
    assert "net.cfg:10: layer 1" in err and "1x1" in err


def test_the_other_forks_library_is_refused(cli, tmp_path):
    status, _, err = cli("verify", write_cfg(tmp_path, detector_cfg(scale_x_y=2)), "--library", live_library())
    assert status == 1 and "this is the pjreddie fork" in err


def test_a_file_that_is_no_library(model, cli):
    status, _, err = cli("verify", *model, "--library", model[0])
    assert status == 1 and "net.cfg: Darknet failed" in err


def test_a_missing_library_says_where_to_get_one(model, cli, monkeypatch):
    monkeypatch.delenv("DARKNET_ALEXEYAB_LIBRARY", raising=False)
    status, _, err = cli("verify", *model, "--dialect", "alexeyab")
    assert status == 1 and "--library" in err


def test_the_measures_notice_errors():
    values = np.array([1, -4], np.float32)
    assert relative_error(values + 1, values) == pytest.approx(0.25)
    assert relative_error(values * np.nan, values) == relative_error(values[:1], values) == np.inf
    rows = np.array([[0, 0.5, 0.5, 0.5, 0.1, 0.1]])
    assert [unmatched(ours, rows) for ours in (rows, rows + 0.002, rows[:0], rows.repeat(2, 0))] == [0, 2, 1, 1]
