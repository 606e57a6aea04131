"""Decoded frames as RGB arrays, turned as a player shows them. A phone stores them as its sensor lay."""

import av
import numpy as np
from av.filter import Graph
from av.video.reformatter import VideoReformatter

from ...utils.arrays import Pixels


class Upright:
    def __init__(self, first: av.VideoFrame) -> None:
        matrix = first.side_data.get("DISPLAYMATRIX")
        # It moves the point (x, y) to (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        self.is_sideways = abs(b) > abs(a)
        across, down = (c, b) if self.is_sideways else (a, d)
        needed = {"transpose": self.is_sideways, "hflip": across < 0, "vflip": down < 0}
        self._filters = [name for name, is_needed in needed.items() if is_needed]
        self._layout: tuple[int, int, str] | None = None
        self._reformatter = VideoReformatter()

    def __call__(self, frame: av.VideoFrame) -> Pixels:
        if self._filters:
            frame = self._turned(frame)
        pixels = np.asarray(self._reformatter.reformat(frame, format="rgb24", threads=1).to_ndarray(), np.uint8)
        pixels.flags.writeable = False
        return pixels

    def _turned(self, frame: av.VideoFrame) -> av.VideoFrame:
        """FFmpeg turns the planes several times faster than NumPy turns RGB."""
        layout = frame.width, frame.height, frame.format.name
        if layout != self._layout:
            self._layout, self._graph = layout, Graph()
            entry = self._graph.add_buffer(None, frame.width, frame.height, frame.format, time_base=frame.time_base)
            steps = [self._graph.add(name) for name in [*self._filters, "buffersink"]]
            self._graph.link_nodes(entry, *steps).configure()
        self._graph.vpush(frame)
        return self._graph.vpull()
