"""Two things that Pillow does not do for a JPEG: decode it straight into an array, and bear a missing end."""

import io

import numpy as np
import simplejpeg
from PIL import Image

from ..utils.arrays import Pixels

_END_OF_IMAGE = b"\xff\xd9"
_START_OF_SCAN = b"\xff\xda"
_BLOCK = 16  # pixels; a JPEG stores blocks of at most this side, in reading order


def decode_directly(data: bytes, mode: str) -> Pixels | None:
    """Pillow's very pixels, for a file whose mode is "RGB" or "L". None if the file is unusual or damaged.

    Both libraries use libjpeg-turbo, but Pillow copies the result twice, which for a large photo takes longer than
    decoding it.
    """
    try:
        pixels: Pixels = simplejpeg.decode_jpeg(data, "GRAY" if mode == "L" else "RGB")
    except (ValueError, KeyError):
        return None
    return pixels


def completed(data: bytes) -> bytes | None:
    """The file with its end marker put back, if it lacks only its last few bytes. None if it lacks more.

    Cameras and interrupted uploads leave such files, and Darknet reads them.
    """
    closed = data + _END_OF_IMAGE
    image = Image.open(io.BytesIO(closed))
    is_nearly_whole = _is_in_last_scan(data) if image.info.get("progressive") else _lacks_few_blocks(data)
    return closed if is_nearly_whole else None


def _is_in_last_scan(data: bytes) -> bool:
    """A progressive JPEG sharpens the whole image in several scans. The last adds only the finest detail."""
    header = data[data.rfind(_START_OF_SCAN) + 2 :]
    length = int.from_bytes(header[:2], "big")
    last_frequency, bits = header[length - 2 : length].ljust(2, b"\0")
    return last_frequency == 63 and bits & 0x0F == 0


def _lacks_few_blocks(data: bytes) -> bool:
    """Decode it with two different endings. The first block in which they differ is where the data stops."""
    first, second = (_brightness(data + filling + _END_OF_IMAGE) for filling in (b"", bytes(256)))
    differs = first != second
    if not differs.any():
        return True
    rows, columns = (-(-side // _BLOCK) for side in differs.shape)
    row = int(differs.any(1).argmax()) // _BLOCK
    column = int(differs[row * _BLOCK : (row + 1) * _BLOCK].any(0).argmax()) // _BLOCK
    missing: int = (rows - row) * columns - column
    allowed: int = max(2, min(columns, rows * columns // 50))  # one row of blocks, and 2% of the image
    return missing <= allowed


def _brightness(data: bytes) -> Pixels:
    image = Image.open(io.BytesIO(data))
    image.draft("L", None)
    return np.asarray(image.convert("L"))
