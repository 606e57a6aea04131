"""An open video: its frames in order, with their times, and its sound."""

import errno
import time
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import av

from ...errors import DarknetError
from .frames import Clock, Frame
from .opening import TIMEOUT, explained, open_container
from .sources import Source
from .upright import Upright

_USUAL_RATE = Fraction(25)
_SEGMENTED = ("hls", "dash")
_WITHOUT_STAMPS = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")  # FFmpeg makes up 25 frames a second
_WITH_STATED_LENGTH = ("mov", "matroska", "avi", "flv", "mxf")
_LENGTH_SLACK = 0.5  # seconds
_POLL_SECONDS = 0.002


class Look(NamedTuple):
    """What a player needs besides the pixels."""

    pixel_aspect: Fraction
    primaries: int
    transfer: int


class Reader:
    """Iterate once. Damage in a recording is passed over, and raised after the last frame."""

    def __init__(self, source: Source, live: bool | None = None, with_sound: bool = False) -> None:
        self.source = source
        self._container = container = open_container(source)
        self._format = container.format.name.split(",")[0]
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            container.close()
            raise DarknetError(f"{source.name}: holds no video that FFmpeg can decode. Convert it to H.264.")
        self._stream = stream
        self.is_live = self._seems_live() if live is None else live
        self.rate = stream.guessed_rate or stream.average_rate or _USUAL_RATE
        self.time_base = stream.time_base or 1 / self.rate
        self.stated_frames = stream.frames or None
        self.frames_in_all: int | None = None  # known at the end
        self.audio = next(iter(container.streams.audio), None) if with_sound else None
        self.sound: deque[av.Packet[Any]] = deque()  # on the frames' clock, for the writer to take
        stream.codec_context.thread_type = "SLICE" if self.is_live else "AUTO"  # a thread for each frame adds delay
        self._stamps_by_arrival = self.is_live and self._format in _WITHOUT_STAMPS
        starts_anywhere = self.is_live or self._format == "avi" or container.start_time is None
        origin = None if starts_anywhere else Fraction(max(0, container.start_time or 0), av.time_base)
        self._clock = Clock(origin, 1 / self.rate)
        self._is_damaged = False
        self._end = 0.0  # of the latest packet

    def close(self) -> None:
        self._container.close()

    def __iter__(self) -> Iterator[Frame]:
        number, now = 0, 0.0
        try:
            for number, decoded in enumerate(self._decode(), 1):
                if number == 1:
                    self._is_damaged &= self._format in _WITH_STATED_LENGTH  # a capture may begin between key frames
                    upright, started = Upright(decoded), time.monotonic()
                    stated = self._stream.sample_aspect_ratio  # since PyAV 19, this is no Fraction
                    aspect = Fraction(stated.numerator, stated.denominator) if stated else Fraction(1)
                    aspect = 1 / aspect if upright.is_sideways else aspect
                    self.look = Look(aspect, decoded.color_primaries, decoded.color_trc)
                now = float(self._clock.time(self._stamp(decoded)))
                if self.is_live and self._format in _SEGMENTED:  # seconds arrive at once, and are not stale for that
                    time.sleep(min(max(0, started + now - time.monotonic()), 1))
                yield Frame(number, now, float(decoded.duration * self.time_base or 1 / self.rate), upright(decoded))
        except av.FFmpegError as error:
            raise explained(self.source, error, number) from None
        self.frames_in_all = number
        if not number:
            raise DarknetError(f"{self.source.name}: holds no frame that can be decoded. Check that it plays.")
        if not self.is_live and (self._is_damaged or self._end < self._stated_seconds() - _LENGTH_SLACK):
            raise DarknetError(
                f"{self.source.name}: the video is damaged or cut short. The results cover the {number:,} frames "
                f"that could be read, up to {now:.1f} s. Copy or export it again."
            )

    def _decode(self) -> Iterator[av.VideoFrame]:
        for packet in self._packets():
            stamp = packet.dts if packet.pts is None else packet.pts
            if stamp is not None:
                self._end = max(self._end, (stamp + (packet.duration or 0)) * float(packet.time_base))
            if packet.stream is self.audio:
                self._keep_sound(packet)
            elif packet.stream is self._stream:
                try:
                    frames = self._stream.decode(packet)
                except av.FFmpegError:
                    self._is_damaged = True
                    continue
                self._is_damaged |= any(frame.is_corrupt for frame in frames)
                self._is_damaged |= packet.is_corrupt and self._format != "mpegts"  # there, a splice sets it too
                yield from frames

    def _packets(self) -> Iterator["av.Packet[Any]"]:
        try:
            yield from self._demux()
        except av.FFmpegError as error:
            flush: av.Packet[Any] = av.Packet()  # an empty one brings out the frames that the decoder still holds
            flush.stream = self._stream
            yield flush
            if not (self.is_live and self.source.kind == "url" and error.errno == errno.EIO):  # the server hung up
                raise

    def _demux(self) -> Iterator["av.Packet[Any]"]:
        """A camera on macOS does not wait for its next frame. It answers "try again" (EAGAIN), so we do the waiting."""
        last_packet = time.monotonic()
        while True:
            try:
                for packet in self._container.demux():
                    yield packet
                    last_packet = time.monotonic()
                return
            except av.BlockingIOError:
                if time.monotonic() - last_packet > TIMEOUT:
                    raise
                time.sleep(_POLL_SECONDS)

    def _keep_sound(self, packet: "av.Packet[Any]") -> None:
        origin = self._clock.origin
        if origin is None and not self.is_live:
            origin = Fraction(0)
        if packet.dts is not None and packet.pts is not None and origin is not None:
            shift = round(origin / packet.time_base)
            packet.pts, packet.dts = packet.pts - shift, packet.dts - shift
            self.sound.append(packet)

    def _stamp(self, frame: av.VideoFrame) -> Fraction | None:
        if self._stamps_by_arrival:
            return Fraction(time.monotonic())
        ticks = frame.dts if self._format == "avi" else frame.pts  # AVI stores only the order of decoding
        return None if ticks is None else ticks * self.time_base

    def _seems_live(self) -> bool:
        """A recording on a web server can wait for us, and so loses no frames."""
        if not self.source.address.lower().startswith(("http:", "https:", "ftp:", "file:")):
            return self.source.kind != "file"
        has_size = self._format not in _SEGMENTED and (self._container.size or 0) > 0
        return not (self._container.duration or has_size)

    def _stated_seconds(self) -> float:
        if self._format == "avi":  # FFmpeg scales the duration down to the file's size
            return float(self._stream.frames * self.time_base)
        return (self._container.duration or 0) / av.time_base if self._format in _WITH_STATED_LENGTH else 0
