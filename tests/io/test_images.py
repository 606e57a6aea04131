import io

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

from darknet_py import DarknetError
from darknet_py.cfg.graph import read_graph
from darknet_py.io.images import to_pixels
from darknet_py.ops.resize import to_batch, to_image

from ..support import conv, net, noise, write_cfg

GREY = np.arange(0, 240, 10, np.uint8).reshape(4, 6)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize(
    "name, image",
    [
        *((f"{mode}.tiff", Image.fromarray(GREY).convert(mode)) for mode in ("L", "LA", "P", "RGB", "RGBA", "CMYK")),
        *((f"deep.{suffix}", Image.fromarray(GREY.astype(np.uint16) * 257)) for suffix in ("png", "tiff", "pgm")),
    ],
)
def test_every_mode_gives_the_same_grey(name, image, channels, tmp_path):
    image.save(tmp_path / name)
    with Image.open(tmp_path / name) as opened:
        for source in (tmp_path / name, opened):
            pixels = to_pixels(source, channels)
            assert pixels.shape == (4, 6, channels)
            assert (pixels[:, :, :3] == GREY[:, :, None]).all()


def test_an_image_read_in_strips(monkeypatch):
    monkeypatch.setattr("darknet_py.io.images._STRIP_PIXELS", 56 * 7)
    assert (to_pixels(Image.fromarray(noise()), 3) == noise()).all()


def test_phone_photos_are_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(noise())).save(tmp_path / "a.png", exif=exif)
    with Image.open(tmp_path / "a.png") as opened:
        assert (to_pixels(opened, 3) == noise()).all()
    assert (to_pixels(tmp_path / "a.png", 3) == noise()).all()


def test_bytes_file_objects_and_tensors():
    Image.fromarray(noise()).save(file := io.BytesIO(), "PNG")
    tensor = torch.from_numpy(noise())
    for source in (
        file,
        file.getvalue(),
        bytearray(file.getvalue()),
        file.getbuffer(),
        tensor,
        tensor.permute(2, 0, 1),
    ):
        assert np.array_equal(to_pixels(source, 3), noise())


@pytest.mark.parametrize(
    "bad",
    [
        noise() / 255,
        noise()[None],
        noise().transpose(2, 0, 1),
        noise()[:0],
        None,
        b"x",
        io.StringIO(),
        torch.ones(3, 4, 5),
    ],
)
def test_what_is_not_an_image(bad):
    with pytest.raises(DarknetError, match="is not an image"):
        to_pixels(bad, 3)


def test_damaged_and_huge_files(tmp_path, monkeypatch):
    path = tmp_path / "a.jpg"
    Image.fromarray(noise()).save(path)
    with monkeypatch.context() as patch, pytest.raises(DarknetError, match=r"a.jpg: .*limit.* Scale it down"):
        patch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
        to_pixels(path, 3)
    path.write_bytes(path.read_bytes()[:-400])
    with pytest.raises(DarknetError, match=r"a\.jpg: the image is damaged"):
        to_pixels(path, 3)


@pytest.mark.parametrize("height, width", [(24, 32), (1, 1), (7, 300), (61, 45), (300, 7)])
@pytest.mark.parametrize("view", [np.asarray, np.asfortranarray, np.flipud, lambda pixels: pixels[:, :, ::-1]])
def test_stretching_is_bilinear_with_aligned_corners(height, width, view, tmp_path):
    graph, pixels = read_graph(write_cfg(tmp_path, net(32, 24) + conv(1))), view(noise(height, width))
    planes = torch.tensor(pixels.copy()).permute(2, 0, 1)[None] / 255
    expected = F.interpolate(planes, (24, 32), mode="bilinear", align_corners=True)
    torch.testing.assert_close(to_batch([pixels], graph, fit="stretch")[0], expected, atol=1e-4, rtol=0)


def test_a_letterbox_is_undone(tmp_path):
    images, magnification = to_batch(
        [np.zeros((10, 40, 3), np.uint8)], read_graph(write_cfg(tmp_path, net() + conv(1)))
    )
    assert images[0, 0, :, 0].tolist() == [0.5] * 12 + [0] * 8 + [0.5] * 12
    assert to_image(torch.tensor([[0.25, 14 / 32, 0.5, 4 / 32]]), magnification).tolist() == [[0.25, 0.25, 0.5, 0.5]]
