import io
import sys

import matplotlib
import numpy as np
import pytest
from PIL import Image

from darknet_py.results.plots import precision_recall_chart, training_chart

CURVE = np.array([0.5, 1.0]), np.array([1.0, 0.5])


def test_names_are_plain_text_and_the_hosts_matplotlib_is_left_alone():
    had_pyplot, before = "matplotlib.pyplot" in sys.modules, dict(dict.items(matplotlib.rcParams))
    charts = {precision_recall_chart("", [(name, CURVE)]).tobytes() for name in ("a", "$a$", r"$\nope{$", "_a", "")}
    assert len(charts) == 5
    assert dict(dict.items(matplotlib.rcParams)) == before and ("matplotlib.pyplot" in sys.modules) == had_pyplot


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("losses", [[3.0], [0.0, 0.0], [5.0, np.inf, np.nan], np.geomspace(1e4, 1e-2, 5000)], ids=len)
def test_the_training_chart_shows_any_losses_and_a_score_only_if_there_is_one(losses):
    losses = np.array(losses)
    columns = {"iterations": np.arange(1.0, len(losses) + 1), "losses": losses, "average_losses": losses}
    for score, has_red in ((np.nan, False), (0.5, True)):
        scores = np.full(len(losses), np.nan)
        scores[-1] = score
        png = training_chart("net", **columns, rates=np.zeros(len(losses)), scores=scores, score_name="mAP")
        pixels = np.asarray(Image.open(io.BytesIO(png)))[:, :820]
        assert (pixels == (0xD6, 0x27, 0x28)).all(-1).any() == has_red
