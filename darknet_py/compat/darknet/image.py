"""Darknet's IMAGE. It is a real C structure, since scripts fill it through ctypes."""

import ctypes
import os
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ...backends.openvino.backend import limit_torch_threads
from ...cfg.layers.base import Shape
from ...errors import DarknetError
from ...io.images import to_pixels
from ...ops.resize import LETTERBOX, STRETCH, scaled_size
from ...utils.arrays import Floats
from ...utils.files import StrPath

CPath = StrPath | bytes
_GREY = 0.5


class IMAGE(ctypes.Structure):
    """`data` holds a plane of floats in 0..1 for each channel."""

    _fields_ = (("w", ctypes.c_int), ("h", ctypes.c_int), ("c", ctypes.c_int), ("data", ctypes.POINTER(ctypes.c_float)))


def planes(image: IMAGE) -> Tensor:
    """A view of the image's memory, (C, H, W)."""
    if not hasattr(image, "w"):
        raise DarknetError(f"A {type(image).__name__} is not an IMAGE. Use load_image, or array_to_image(array)[0].")
    return floats_at(image.data, (image.c, image.h, image.w))


def floats_at(address: Any, shape: tuple[int, ...]) -> Tensor:
    if not address or min(shape) < 1:
        raise DarknetError("The IMAGE has no pixels. Make it with make_image or load_image.")
    return torch.from_numpy(np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_float)), shape))


def make_image(w: int, h: int, c: int) -> IMAGE:
    return _holding(np.zeros((c, h, w), np.float32))


def free_image(image: IMAGE) -> None:
    """Python frees it when the last reference goes."""


def copy_image_from_bytes(image: IMAGE, data: Any) -> None:
    """From bytes in the order height, width, channels, or a pointer to them."""
    target = planes(image).numpy()
    is_pointer = isinstance(data, ctypes.c_char_p | ctypes.c_void_p)
    values = np.frombuffer(ctypes.string_at(data, target.size) if is_pointer else data, np.uint8)
    if values.size != target.size:
        raise DarknetError(
            f"There are {values.size:,} bytes for an IMAGE of {image.w}x{image.h}x{image.c}, which takes "
            f"{target.size:,}. Resize the uint8 image to that size first."
        )
    _fill(target, values.reshape(image.h, image.w, image.c))


def array_to_image(arr: NDArray[Any]) -> tuple[IMAGE, Floats]:
    """From H×W×C values in 0..255. The flat array is the image's memory."""
    pixels = np.atleast_3d(arr)
    values = np.empty((pixels.shape[2], *pixels.shape[:2]), np.float32)
    _fill(values, pixels)
    return _holding(values), values.ravel()


def load_image(filename: CPath, w: int = 0, h: int = 0) -> IMAGE:
    image, _ = array_to_image(to_pixels(os.fsdecode(filename), 3))
    return _holding(fitted(image, w, h, letterbox=False).numpy()) if w and h else image


def letterbox_image(image: IMAGE, w: int, h: int) -> IMAGE:
    return _holding(fitted(image, w, h, letterbox=True).numpy().copy())


def rgbgr_image(image: IMAGE) -> None:
    values = planes(image)
    values[:3] = values[:3].flip(0)


def inner_size(width: int, height: int, net: Shape, letterbox: bool) -> tuple[int, int]:
    """The width and height that an image gets inside the net's input."""
    return scaled_size(width, height, net, LETTERBOX if letterbox else STRETCH)


@limit_torch_threads()
def fitted(image: IMAGE, width: int, height: int, letterbox: bool) -> Tensor:
    values = planes(image)
    if (image.w, image.h) == (width, height):
        return values
    inner = inner_size(image.w, image.h, Shape(image.c, height, width), letterbox)
    resized = functional.interpolate(values[None], inner[::-1], mode="bilinear", align_corners=True)[0]
    across, down = width - inner[0], height - inner[1]
    return functional.pad(resized, (across // 2, across - across // 2, down // 2, down - down // 2), value=_GREY)


def _fill(target: Floats, pixels: NDArray[Any]) -> None:
    target[...] = pixels.transpose(2, 0, 1)
    target /= 255


def _holding(values: Floats) -> IMAGE:
    """The pointer keeps the array alive, and the structure keeps the pointer."""
    channels, height, width = values.shape
    return IMAGE(width, height, channels, np.ctypeslib.as_ctypes(values.ravel()))
