import warnings

import numpy as np
import pytest
from PIL import Image

from darknet_py import DarknetWarning
from darknet_py.results import drawing, fonts
from darknet_py.results.drawing import draw_boxes


def drawn(label):
    image = Image.new("RGB", (200, 80))
    draw_boxes(image, [(10, 40, 150, 70)], [label], [7])
    return np.asarray(image).tobytes()


def forget_fonts():
    for remembered in (fonts._files, fonts._file_with, fonts._warn_once, drawing._tag):
        remembered.cache_clear()


@pytest.fixture(autouse=True)
def fresh_search():
    forget_fonts()
    yield
    forget_fonts()


@pytest.mark.parametrize("words", [("été", "èté"), ("кот", "кит"), ("كلب", "قلب"), ("猫", "犬"), ("แมว", "แมง")])
def test_letters_are_drawn_with_a_font_that_has_them(words):
    if not all(map(fonts._file_with, "".join(words))):
        pytest.skip("no installed font has this script")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Right-to-left")
        assert len({drawn(f"{word} 84%") for word in (*words, "#7")}) == 3


def test_without_a_font_the_class_number_stands_in(monkeypatch, tmp_path):
    (tmp_path / "damaged.ttf").write_text("not a font")
    monkeypatch.setattr(fonts, "FOLDERS", [str(tmp_path)])
    with pytest.warns(DarknetWarning, match="no font has their letters") as caught:
        assert drawn("大 猫 84%") == drawn("#7 84%") != drawn("#8 84%")
        assert drawn("été") == drawn("ete")
    assert len(caught) == 1


def test_ascii_needs_no_search():
    drawn("dog 84%")
    assert fonts._files.cache_info().misses == 0
