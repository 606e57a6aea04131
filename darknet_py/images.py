"""Pictures as upright H×W×C uint8 arrays. No torch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from .errors import DarknetError
from .files import StrPath, reading

Pixels = NDArray[np.uint8]
Picture = StrPath | Image.Image | Pixels

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def to_pixels(picture: Picture, channels: int) -> Pixels:
    if isinstance(picture, str | os.PathLike):
        return _read(picture, channels)
    if isinstance(picture, Image.Image):
        upright = ImageOps.exif_transpose(picture)
        upright.format = picture.format
        return _convert(upright, channels, "The PIL image")
    if not isinstance(picture, np.ndarray):
        raise DarknetError(f"A {type(picture).__name__} is not a picture. Give a path, a PIL image or a NumPy array.")
    pixels = picture[:, :, None] if picture.ndim == 2 else picture
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or not pixels.size or pixels.shape[2] not in (channels, *_MODES):
        raise DarknetError(
            f"An array of {picture.dtype} with shape {picture.shape} is not a picture. "
            f"Give uint8 values, height x width x {channels}, and several pictures as a list."
        )
    if pixels.shape[2] == channels:
        return pixels
    return _convert(Image.fromarray(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels), channels, "The array")


def upright_size(path: StrPath) -> tuple[int, int]:
    """Width and height, without decoding."""
    with _opened(path) as image:
        is_sideways = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.height, image.width) if is_sideways else image.size


def _read(path: StrPath, channels: int) -> Pixels:
    with _opened(path) as image:
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
    return _convert(image, channels, str(path))


@contextmanager
def _opened(path: StrPath) -> Iterator[Image.Image]:
    with reading(path) as file:
        try:
            yield Image.open(file)
        except UnidentifiedImageError:
            raise DarknetError(f"{path}: this is not a picture in a known format. Save it as JPEG or PNG.") from None
        except Image.DecompressionBombError as error:
            raise DarknetError(f"{path}: {error} Scale it down or cut it up.") from None
        except Exception as error:  # Pillow's decoders raise many types on damaged data
            raise DarknetError(f"{path}: the picture is damaged ({error}). Copy or export it again.") from error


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
    if image.mode != _MODES[channels]:
        image = image.convert(_MODES[channels])
    return np.asarray(image).reshape(image.height, image.width, channels)
