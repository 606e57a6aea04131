"""Telling videos from images, and naming them without giving away a password."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Literal

from ...errors import url_origin
from ...utils.files import URL, StrPath
from ..inputs import IMAGE_SUFFIXES, VIDEO_SUFFIXES, find_images

VideoSource = StrPath | int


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
        if (url := URL.fullmatch(text)) and not os.path.exists(text):
            return cls("url", text.strip(), *_public_name(*url.groups()))
        return cls("file", text, text, os.path.splitext(os.path.basename(text))[0])


def is_video(name: str) -> bool:
    return name.lower().endswith(VIDEO_SUFFIXES) or Source.of(name).kind != "file"


def find_inputs(inputs: Sequence[str]) -> tuple[list[str], list[str]]:
    """The images and the videos. A folder or glob gives its images or, if it has none, its videos."""
    files = [path for name in inputs if Source.of(name).kind == "file" for path in _videos_for(name)]
    paths = find_images(files)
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


def _public_name(scheme: str, rest: str) -> tuple[str, str]:
    """A URL's name and stem. Besides the host, only the name of a video file is safe to show."""
    origin = url_origin(scheme, rest)
    file = re.match(r"[^?#]*/([\w-]+)(\.\w+)(?:[?#]|$)", rest)
    if file and file[2].lower() in VIDEO_SUFFIXES and not origin.endswith("..."):
        return f"{origin}/.../{file[1]}{file[2]}", file[1]
    return origin, "stream"
