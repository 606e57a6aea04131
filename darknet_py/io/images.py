"""Images as upright H×W×C uint8 arrays. No torch."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from ..errors import DarknetError
from ..utils.arrays import Pixels
from ..utils.files import StrPath, reading

ImageLike = StrPath | Image.Image | Pixels

_STRIP_PIXELS = 1 << 21
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def to_pixels(source: ImageLike, channels: int) -> Pixels:
    if isinstance(source, str | os.PathLike):
        with _opened(source) as image:
            return _upright_pixels(image, channels, str(source))
    if isinstance(source, Image.Image):
        with _decoding("The PIL image"):
            return _upright_pixels(source, channels, "The PIL image")
    if not isinstance(source, np.ndarray):
        raise DarknetError(f"A {type(source).__name__} is not an image. Give a path, a PIL image or a NumPy array.")
    pixels = source[:, :, None] if source.ndim == 2 else source
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or not pixels.size or pixels.shape[2] not in (channels, *_MODES):
        raise DarknetError(
            f"An array of {source.dtype} with shape {source.shape} is not an image. "
            f"Give uint8 values, height x width x {channels}, and several images as a list."
        )
    if pixels.shape[2] == channels:
        return pixels
    return _convert(Image.fromarray(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels), channels, "The array")


def upright_size(path: StrPath) -> tuple[int, int]:
    """Width and height, without decoding a JPEG."""
    with _opened(path) as image:
        if image.format == "TIFF":  # Pillow turns these itself as it loads them
            image.load()
        return (image.height, image.width) if _orientation(image) >= 5 else image.size


def require_decodable(path: StrPath) -> None:
    """Raises as to_pixels would, but sooner: a JPEG is decoded to an eighth of its size."""
    with _opened(path) as image:
        image.draft(None, (1, 1))
        _upright_pixels(image, 1, str(path))


def _upright_pixels(image: Image.Image, channels: int, name: str) -> Pixels:
    image.load()
    if (turn := _TURNS.get(_orientation(image))) is not None:
        stored_as, image = image.format, image.transpose(turn)
        image.format = stored_as
    return _convert(image, channels, name)


def _orientation(image: Image.Image) -> int:
    """ImageOps.exif_transpose also rewrites the other tags, and fails on photos that have odd ones."""
    with suppress(SyntaxError, struct.error):  # viewers ignore broken EXIF data too
        if (orientation := image.getexif().get(ExifTags.Base.Orientation)) in _TURNS:
            return int(orientation)
    return 1


@contextmanager
def _opened(path: StrPath) -> Iterator[Image.Image]:
    with reading(path) as file, _decoding(path):
        yield Image.open(file)


@contextmanager
def _decoding(name: StrPath) -> Iterator[None]:
    try:
        yield
    except DarknetError:
        raise
    except UnidentifiedImageError:
        raise DarknetError(f"{name}: this is not an image in a known format. Save it as JPEG or PNG.") from None
    except Image.DecompressionBombError as error:
        raise DarknetError(f"{name}: {str(error).partition(', could')[0]}. Scale it down or cut it up.") from None
    except MemoryError:
        raise DarknetError(f"{name}: there is not enough memory to decode it. Scale it down or cut it up.") from None
    except Exception as error:  # Pillow's decoders raise many types on damaged data
        raise DarknetError(f"{name}: the image is damaged ({error}). Copy or export it again.") from error


def _convert(image: Image.Image, channels: int, name: str) -> Pixels:
    if channels not in _MODES:
        raise DarknetError(f"{name}: cannot be given {channels} channels. Pass Detector an array that has them.")
    if not (image.width and image.height):
        raise DarknetError(f"{name}: it has no pixels. Check how it was cropped.")
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):  # Pillow would clip these at 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise DarknetError(f"{name}: 32-bit samples have no fixed white. Save it with 8 or 16 bits a sample.")
    elif image.mode == "P":  # the only way that Pillow drops a palette's transparency without a warning
        image = image.convert("RGBA")
    elif image.mode == "LAB":  # Pillow cannot take it straight to grey
        image = image.convert("RGB")
    if image.mode != _MODES[channels]:
        image = image.convert(_MODES[channels])
    return _array(image, channels)


def _array(image: Image.Image, channels: int) -> Pixels:
    """In strips, as np.asarray holds two whole copies at once."""
    pixels = np.empty((image.height, image.width, channels), np.uint8)
    rows = max(1, _STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):
        strip = image if rows >= image.height else image.crop((0, top, image.width, min(top + rows, image.height)))
        pixels[top : top + rows] = np.asarray(strip).reshape(-1, image.width, channels)
    return pixels
