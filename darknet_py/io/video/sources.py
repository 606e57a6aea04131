"""Telling videos from images, and naming them without giving away a password."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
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


def find_inputs(inputs: Sequence[str]) -> tuple[list[str], list[str]]:
    """The images, and the videos. Cameras and streams that are named outright come last, since they may never end."""
    files = [name for name in inputs if Source.of(name).kind == "file"]
    images: list[str] = []
    videos: list[str] = []
    for path in find_images(files, IMAGE_SUFFIXES + VIDEO_SUFFIXES):
        if "://" in path and URL.fullmatch(url := path.strip("\"'")):  # in a list, where a stray number is no camera
            videos.append(url)
        else:
            (videos if path.lower().endswith(VIDEO_SUFFIXES) else images).append(path)
    return images, videos + [name for name in inputs if Source.of(name).kind != "file"]


def _public_name(scheme: str, rest: str) -> tuple[str, str]:
    """A URL's name and stem. Besides the host, only the name of a video file is safe to show."""
    origin = url_origin(scheme, rest)
    file = re.match(r"[^?#]*/([\w-]+)(\.\w+)(?:[?#]|$)", rest)
    if file and file[2].lower() in VIDEO_SUFFIXES and not origin.endswith("..."):
        return f"{origin}/.../{file[1]}{file[2]}", file[1]
    return origin, "stream"
