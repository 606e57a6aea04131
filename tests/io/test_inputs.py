import pytest
from PIL import Image

from darknet_py import DarknetWarning
from darknet_py.io.inputs import IMAGE_SUFFIXES, VIDEO_SUFFIXES, find_images
from darknet_py.io.outputs import encode_image

from ..detector_project import write

pytestmark = pytest.mark.usefixtures("cli")  # for its scratch folder


@pytest.mark.parametrize("given", ["d", "d/*"])
def test_every_file_is_listed_or_named(given):
    images = ["d/a.HEIC", "d/b.tga", "d/c.jp2"]
    write(dict.fromkeys([*images, "d/a.txt", "d/.DS_Store", "d/e.mp4", "d/f.cr2"], ""))
    with pytest.warns(DarknetWarning, match=r"kind: d/e\.mp4, d/f\.cr2\.$"):
        assert find_images([given]) == images
    with pytest.warns(DarknetWarning, match=r"kind: d/f\.cr2\.$"):
        assert find_images([given], IMAGE_SUFFIXES + VIDEO_SUFFIXES) == [*images, "d/e.mp4"]


def test_subfolders_with_images_are_named():
    write(dict.fromkeys(["d/a.jpg", "d/more/b.jpg", "d/labels/a.txt"], ""))
    with pytest.warns(DarknetWarning, match=r"not read: d/more\. "):
        assert find_images(["d"]) == ["d/a.jpg"]
    assert find_images(["d/**"]) == ["d/a.jpg", "d/more/b.jpg"]


def test_drawings_are_inputs_only_when_named():
    drawing = encode_image(Image.new("RGB", (4, 4)), "x.jpg")
    write({"d/a.jpg": "", "d/a-2.jpg": drawing, "d/out/a.jpg": drawing})
    assert find_images(["d"]) == find_images(["d/**"]) == ["d/a.jpg"]
    assert find_images(["d/a-2.jpg"]) == ["d/a-2.jpg"]
    with pytest.warns(DarknetWarning, match=r"no images: d/a-2\.jpg, d/classes\.names\.$"):  # the shell's d/*
        assert find_images(["d/a-2.jpg", "d/a.jpg", "d/classes.names"]) == ["d/a.jpg"]
