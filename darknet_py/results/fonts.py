"""Drawing a line of text in any script, with the fonts that the system has."""

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path

from PIL import ImageDraw, ImageFont, features

from ..errors import printable, warn

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont
FOLDERS = (
    *("/usr/share/fonts", "/usr/local/share/fonts", "~/.local/share/fonts", "~/.fonts"),
    *("/System/Library/Fonts", "/Library/Fonts", "~/Library/Fonts"),
    *("%WINDIR%/Fonts", "%LOCALAPPDATA%/Microsoft/Windows/Fonts"),
)
# Plain faces with many scripts go first, and then any other upright one.
_BEST = ("dejavusans", "notosans-regular", "notosanscjk-regular", "arial", "arial unicode", "segoeui", "msyh")
_STYLES = ("bold", "italic", "oblique", "light", "thin", "black", "serif", "mono", "condensed", "lastresort")
_BUILT_IN = ""
_PROBE_SIZE = 12
_NO_CHARACTER = "\uffff"  # no font has it
_UNDRAWABLE = re.compile(f"{_NO_CHARACTER}( *{_NO_CHARACTER})*")


class Text:
    """Runs of characters that no font has are replaced by `stand_in`."""

    def __init__(self, text: str, size: int, stand_in: str = "?") -> None:
        self._runs = [(run, _font(path, size)) for run, path in _runs(printable(text), stand_in)]
        self._size = size
        self.width = sum(font.getlength(run) for run, font in self._runs)

    def draw(self, canvas: ImageDraw.ImageDraw, left: float, middle: float, colour: str) -> None:
        for run, font in self._runs:
            canvas.text((left, middle + 0.35 * self._size), run, colour, font, anchor="ls")
            left += font.getlength(run)


def _runs(text: str, stand_in: str) -> Iterator[tuple[str, str]]:
    """Pieces of the text with their font files. As few fonts as will do, since letters join only within one."""
    if text.isascii():
        yield text, _BUILT_IN
        return
    text = _UNDRAWABLE.sub(stand_in, "".join(map(_drawable, unicodedata.normalize("NFC", text))))
    needed = {path for char in text if not char.isascii() and (path := _file_with(char))}
    paths = sorted(needed, key=lambda path: (-sum(_has(path, char) for char in text), path))
    for path, chars in groupby(text, lambda char: next((path for path in paths if _has(path, char)), _BUILT_IN)):
        yield "".join(chars), path


def _drawable(char: str) -> str:
    """Without a font for it, a Latin letter does without its accent."""
    if char.isascii():
        return char
    if not _file_with(char):
        _warn_once("Some names are drawn incompletely, as no font has their letters. Install one, such as Noto Sans.")
        return unicodedata.normalize("NFKD", char).encode("ascii", "ignore").decode() or _NO_CHARACTER
    if unicodedata.bidirectional(char) in ("R", "AL") and not features.check("raqm"):
        _warn_once("Right-to-left names are drawn backwards, as Pillow has not found FriBiDi. Install that library.")
    return char


@cache
def _warn_once(message: str) -> None:
    warn(message)


@lru_cache(maxsize=1 << 14)
def _file_with(char: str) -> str | None:
    return next((path for path in _files() if _has(path, char)), None)


@lru_cache(maxsize=1 << 14)
def _has(path: str, char: str) -> bool:
    with suppress(OSError):  # a damaged font, or one of bitmaps in another size
        font, missing = _probe(path)
        return char == " " or bytes(font.getmask(char)) != missing
    return False


@lru_cache(maxsize=400)  # Windows lets FreeType keep 512 files open
def _probe(path: str) -> tuple[ImageFont.FreeTypeFont, bytes]:
    """The font without shaping, which would dress a lone accent up, and its sign for a missing glyph."""
    font = ImageFont.truetype(path, _PROBE_SIZE, layout_engine=ImageFont.Layout.BASIC)
    return font, bytes(font.getmask(_NO_CHARACTER))


@cache
def _files() -> list[str]:
    folders = (os.path.expanduser(os.path.expandvars(folder)) for folder in FOLDERS)
    paths = (Path(parent, name) for folder in folders for parent, _, names in os.walk(folder) for name in names)
    return [str(path) for path in sorted(paths, key=_rank) if path.suffix.lower() in (".ttf", ".ttc", ".otf")]


def _rank(path: Path) -> tuple[int, bool, str]:
    name = path.stem.lower()
    return (*_BEST, name).index(name), any(style in name for style in _STYLES), name


@lru_cache(maxsize=64)
def _font(path: str, size: int) -> Font:
    return ImageFont.truetype(path, size) if path else ImageFont.load_default(size)
