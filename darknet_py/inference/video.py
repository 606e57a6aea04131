"""A detector over a video: one thread decodes, the caller's runs the network, and a third draws and encodes."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from ..errors import needing_extra
from ..io.images import ImageLike
from ..io.outputs import Outputs, Target
from ..io.video.channel import Channel, beside
from ..io.video.frames import Frame
from ..io.video.sources import Source, VideoSource
from ..results.detections import Detections
from ..results.formats import shown
from ..utils.arrays import Pixels
from ..utils.files import StrPath
from .tracking import Tracker

if TYPE_CHECKING:
    from ..io.video.reader import Reader

Result = tuple[Frame, Detections]
_MAX_BATCH = 8  # three batches of frames are in memory at once
_STALL_PATIENCE = 1.0  # seconds that stopping waits for a silent stream


class Detects(Protocol):
    batch_size: int

    def read(self, image: ImageLike) -> Pixels: ...
    def predict(self, batch: list[Pixels]) -> list[Detections]: ...


def detect_video(
    detector: Detects,
    source: VideoSource,
    *,
    save: StrPath | Target | None = None,
    live: bool | None = None,
    track: bool | Tracker = False,
    on_open: Callable[["Reader"], object] | None = None,
) -> Generator[Result, None, None]:
    """Yield each frame of a video file, a camera's number or a stream's URL, with what the detector finds in it.

    `save` names a video to write, with the boxes. It is playable however the loop ends, Ctrl-C included. A live source
    always gives its newest frame, and drops those that the loop had no time for; `live` overrides the guess.
    `track` gives each object a lasting `track_id`. Pass a Tracker of your own to read its counts afterwards.
    """
    with needing_extra("video", "Reading video"):
        from ..io.video.reader import Reader
        from ..io.video.writer import require_format, write_video

    origin = Source.of(source)
    target = save if save is None or isinstance(save, Target) else Target(Path(save), Outputs([origin.address]))
    if target:
        require_format(target.wanted)
    tracker = Tracker() if track is True else track or None
    reader = Reader(origin, live, with_sound=target is not None)
    batch_size = 1 if reader.is_live else min(detector.batch_size, _MAX_BATCH)
    to_draw: Channel[Result] = Channel(batch_size + 1)
    with ExitStack() as stack:
        frames = stack.enter_context(_decoding(reader, batch_size))
        if on_open:
            on_open(reader)
        if target:
            drawings = ((frame, shown(found).draw(frame.pixels)) for frame, found in to_draw)
            stack.enter_context(beside(lambda: write_video(target, reader, drawings), to_draw))
        for frame, found in _detect(detector, frames, batch_size):
            result = frame, tracker.update(found, frame.time) if tracker else found
            if target and not to_draw.put(result):
                break  # the writer has failed, and its error follows
            yield result


@contextmanager
def _decoding(reader: "Reader", batch_size: int) -> Iterator[Iterable[Frame]]:
    frames: Channel[Frame] = Channel(1 if reader.is_live else batch_size + 1, drop_stale=reader.is_live)
    released = threading.Event()

    def decode() -> None:
        # Closing during a read would crash, so this thread closes; but not while the writer needs the sound's stream.
        with closing(reader):
            try:
                all(map(frames.put, reader))
            finally:
                frames.close()
                released.wait()

    with beside(decode, frames, _STALL_PATIENCE):
        try:
            yield frames
        finally:
            released.set()


def _detect(detector: Detects, frames: Iterable[Frame], batch_size: int) -> Iterator[Result]:
    frames = iter(frames)
    while batch := list(islice(frames, batch_size)):
        yield from zip(batch, detector.predict([detector.read(frame.pixels) for frame in batch]), strict=True)
