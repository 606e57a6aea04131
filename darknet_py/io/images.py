"""Images as upright H×W×C uint8 arrays. No torch."""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, Protocol, runtime_checkable

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from ..errors import DarknetError
from ..utils.arrays import Pixels
from ..utils.files import StrPath, reading


@runtime_checkable
class TensorLike(Protocol):
    """A torch tensor, told by its methods so that torch need not be imported."""

    def detach(self) -> Any: ...
    def cpu(self) -> Any: ...


Encoded = bytes | bytearray | memoryview  # the content of an image file
ImageLike = StrPath | Encoded | IO[bytes] | Image.Image | Pixels | TensorLike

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
    """From a path, an image file's bytes, a binary file object, a PIL image, or a uint8 array or tensor."""
    if isinstance(source, np.ndarray):
        return _from_array(source, channels)
    if isinstance(source, str | os.PathLike):
        with reading(source) as file:
            return _decode(file, channels, str(source))
    if isinstance(source, Encoded):
        return _decode(io.BytesIO(source), channels, "The data")
    if isinstance(source, Image.Image):
        with _decoding("The PIL image"):
            return _upright_pixels(source, channels, "The PIL image")
    if isinstance(source, TensorLike):
        return _from_tensor(source, channels)
    if hasattr(source, "read") and not isinstance(source, io.TextIOBase):
        return _decode(source, channels, str(getattr(source, "name", "The file object")))
    raise DarknetError(
        f"A {type(source).__name__} is not an image. "
        "Give a path, bytes, a file opened with 'rb', a PIL image, or a uint8 array or tensor."
    )


def _decode(file: IO[bytes], channels: int, name: str) -> Pixels:
    with _decoding(name):
        return _upright_pixels(Image.open(file), channels, name)


def _from_tensor(tensor: Any, channels: int) -> Pixels:
    """torchvision puts the channels first, and torch.from_numpy leaves them last. Both are taken."""
    if str(tensor.dtype) != "torch.uint8":
        raise DarknetError(f"A tensor of {tensor.dtype} is not an image. Give uint8 values, from 0 to 255.")
    array = tensor.detach().cpu().numpy()
    counts = (channels, *_MODES)
    if array.ndim == 3 and (array.shape[0] == channels or (array.shape[0] in counts and array.shape[2] not in counts)):
        array = np.ascontiguousarray(array.transpose(1, 2, 0))  # (C, H, W) -> (H, W, C)
    return _from_array(array, channels)


def _from_array(source: Pixels, channels: int) -> Pixels:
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
