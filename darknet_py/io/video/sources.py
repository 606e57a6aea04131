"""Telling videos from images, and naming them without giving away a password."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Literal

from ...errors import DarknetError
from ...utils.files import StrPath
from ..inputs import IMAGE_SUFFIXES, VIDEO_SUFFIXES, find_images

VideoSource = StrPath | int
_URL = re.compile(r"\s*([a-z][a-z0-9+]+):/+([^/?#]*)(.*)", re.IGNORECASE | re.DOTALL)  # one letter would be a drive
_URL_IN_MESSAGE = re.compile(r"""\w+://\S+?(?=(['"]\.)?(\s|$))""")  # up to a space, or the quote that ends a sentence


@dataclass(frozen=True)
class Source:
    kind: Literal["file", "camera", "url"]
    address: str = field(repr=False)  # may hold a password
    name: str  # safe to show
    stem: str  # for the name of an output

    @classmethod
    def of(cls, given: VideoSource) -> "Source":
        text = str(given) if isinstance(given, int) else os.fspath(given)
        camera = re.fullmatch(r"(?:/dev/video)?([0-9]{1,2})", text)
        if camera and (isinstance(given, int) or text.startswith("/") or not os.path.exists(text)):
            return cls("camera", camera[1], f"camera {camera[1]}", f"camera{camera[1]}")
        if (url := _URL.fullmatch(text)) and not os.path.exists(text):
            return cls("url", text.strip(), *_public_name(*url.groups()))
        return cls("file", text, text, os.path.splitext(os.path.basename(text))[0])


def without_passwords(message: str) -> str:
    return _URL_IN_MESSAGE.sub(lambda url: Source.of(url[0]).name, message)


def is_video(name: str) -> bool:
    return name.lower().endswith(VIDEO_SUFFIXES) or Source.of(name).kind != "file"


def find_inputs(inputs: Sequence[str]) -> tuple[list[str], list[str]]:
    """The images and the videos. A folder or glob gives its images or, if it has none, its videos."""
    files = [path for name in inputs if Source.of(name).kind == "file" for path in _videos_for(name)]
    try:
        paths = find_images(files)
    except DarknetError as error:  # it may quote a URL from a list
        raise DarknetError(without_passwords(str(error))) from None
    are_videos = [is_video(path) and not path.isdecimal() for path in paths]  # a stray number in a list is no camera
    images = [path for path, is_one in zip(paths, are_videos, strict=True) if not is_one]
    return images, [*compress(paths, are_videos), *(name for name in inputs if Source.of(name).kind != "file")]


def _videos_for(name: str) -> list[str]:
    """Or the name itself, for `find_images` to expand."""
    videos = []
    if not os.path.isfile(name):
        for path in glob.iglob(os.path.join(glob.escape(name), "*") if os.path.isdir(name) else name, recursive=True):
            if path.lower().endswith(IMAGE_SUFFIXES):
                return [name]
            if path.lower().endswith(VIDEO_SUFFIXES):
                videos.append(path)
    return sorted(videos) or [name]


def _public_name(scheme: str, authority: str, rest: str) -> tuple[str, str]:
    """Only the host and a video's file name: cameras take passwords in the path and the query too."""
    host = authority.rpartition("@")[2]
    if "@" in rest or not re.fullmatch(r"([\w.-]+|\[[\w:.%]+\])(:[0-9]+)?", host):  # as with a / in the password
        return f"{scheme}://...", "stream"
    file = re.match(r"[^?#]*/([\w-]+)(\.\w+)(?:[?#]|$)", rest)
    if file and file[2].lower() in VIDEO_SUFFIXES:
        return f"{scheme}://{host}/.../{file[1]}{file[2]}", file[1]
    return f"{scheme}://{host}", "stream"
