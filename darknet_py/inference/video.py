"""A detector over a video: one thread decodes, the caller's runs the network, and a third draws and encodes."""

import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from ..errors import DarknetError, needing_extra
from ..io.images import ImageLike
from ..io.video.channel import Channel, beside
from ..io.video.frames import Frame
from ..io.video.sources import Source, VideoSource
from ..results.detections import Detections
from ..results.formats import shown
from ..utils.arrays import Pixels
from ..utils.files import StrPath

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
    save: StrPath | None = None,
    live: bool | None = None,
    on_open: Callable[["Reader"], object] | None = None,
) -> Generator[Result, None, None]:
    """Yield each frame of a video file, a camera's number or a stream's URL, with what the detector finds in it.

    `save` names a video to write, with the boxes. It is playable however the loop ends, Ctrl-C included. A live source
    always gives its newest frame, and drops those that the loop had no time for; `live` overrides the guess.
    """
    with needing_extra("video", "Reading video"):
        from ..io.video.reader import Reader
        from ..io.video.writer import require_format, write_video

    origin = Source.of(source)
    if save is not None:
        require_format(Path(save))
        if os.path.exists(save) and os.path.exists(origin.address) and os.path.samefile(save, origin.address):
            raise DarknetError(f"{save}: the input would be overwritten. Choose another name.")
    reader = Reader(origin, live, with_sound=save is not None)
    batch_size = 1 if reader.is_live else min(detector.batch_size, _MAX_BATCH)
    to_draw: Channel[Result] = Channel(batch_size + 1)
    with ExitStack() as stack:
        frames = stack.enter_context(_decoding(reader, batch_size))
        if on_open:
            on_open(reader)
        if save is not None:
            drawings = ((frame, shown(found).draw(frame.pixels)) for frame, found in to_draw)
            stack.enter_context(beside(lambda: write_video(Path(save), reader, drawings), to_draw))
        for result in _detect(detector, frames, batch_size):
            if save is not None and not to_draw.put(result):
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
