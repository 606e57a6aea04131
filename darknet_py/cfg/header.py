"""The header of a .weights file, which also tells which Darknet wrote it."""

import re
import struct
from dataclasses import dataclass

from ..errors import DarknetError
from ..utils.files import StrPath, reading

_TEXT = rb"[\t\n\r -~]{14}"  # no header looks like this
_OTHER_FORMATS = {
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|\?xml|!--|script|meta)": (
        "a web page, not weights: the download was blocked or the link is wrong. Download it again"
    ),
    b"version https://git-lfs": "a Git LFS pointer, not weights. Run `git lfs pull`",
    b"PK\x03\x04": "a zip archive or a PyTorch checkpoint, not Darknet weights. Unpack or convert it",
    b"\x1f\x8b\x08": "a gzip archive, not weights. Unpack it",
    b"\x89PNG": "an image, not weights. The order is CFG WEIGHTS IMAGE",
    b"\xff\xd8\xff": "an image, not weights. The order is CFG WEIGHTS IMAGE",
}


@dataclass(frozen=True)
class Header:
    version: tuple[int, int, int]
    seen: int = 0  # images trained on

    @property
    def is_old(self) -> bool:
        """Before December 2015 the three words were floats, which read as large integers."""
        return max(self.version[:2]) > 1000

    @property
    def layout(self) -> struct.Struct:
        major, minor, _ = self.version
        return struct.Struct("<3iQ" if major * 10 + minor >= 2 and not self.is_old else "<3iI")

    def to_bytes(self) -> bytes:
        return self.layout.pack(*self.version, self.seen)


def read_header(path: StrPath) -> tuple[Header, int]:
    """The header, and how many bytes follow it."""
    with reading(path) as file:
        start = file.read(256)
        length = file.seek(0, 2)
    for signature, advice in _OTHER_FORMATS.items():
        if re.match(signature, start):
            raise DarknetError(f"{path}: this is {advice}.")
    if re.match(_TEXT, start):
        raise DarknetError(
            f"{path}: this is a text file, not weights. Check the download, and give CFG before WEIGHTS."
        )
    try:
        layout = Header(struct.unpack_from("<3i", start)).layout
        major, minor, revision, seen = layout.unpack_from(start)
    except struct.error:
        raise DarknetError(f"{path}: {length} bytes are too few for a weights file. Download it again.") from None
    return Header((major, minor, revision), seen), length - layout.size
