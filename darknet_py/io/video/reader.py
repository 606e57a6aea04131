"""A file, a camera or a URL, opened with FFmpeg: its frames in order, with their times, and its sound."""

import errno
import io
import os
import ssl
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from fractions import Fraction
from functools import cache, partial
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.filter import Graph
from av.video.reformatter import VideoReformatter

from ...errors import DarknetError, counted
from ...utils.files import reading
from .frames import Clock, Frame
from .sources import Source

TIMEOUT = 15  # seconds of silence after which a camera or a server counts as gone
# Before version 19, PyAV refuses a file with a tag that is not UTF-8 unless it is told otherwise.
_av_open: Callable[..., InputContainer] = (
    partial(av.open, metadata_errors="replace") if int(av.__version__.split(".")[0]) < 19 else av.open
)
_REMEDIES = {
    "file": "If its recording or copying was cut short, copy or export it again.",
    "camera": "Check that it is plugged in, that you may use it, and that no other program does.",
    "url": "Check the address, the password and, with TLS, that the certificate is trusted (SSL_CERT_FILE).",
}
_USUAL_RATE = Fraction(25)
_SEGMENTED = ("hls", "dash")
_WITHOUT_STAMPS = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")  # FFmpeg makes up 25 frames a second
_WITH_STATED_LENGTH = ("mov", "matroska", "avi", "flv", "mxf")
_LENGTH_SLACK = 0.5  # seconds
_LONGEST_PAUSE = 10  # seconds of an outage that a source's times show; video files cannot hold a gap of hours
_CATCHING_UP = 0.2  # seconds to get past the stale frames that piled up while FFmpeg examined a stream
_POLL_SECONDS = 0.002


def explained(source: Source, error: av.FFmpegError, frames_read: int | None = None) -> DarknetError:
    """Raise it `from None`: FFmpeg's own error quotes the whole URL."""
    reason = f"no answer in {TIMEOUT} s" if isinstance(error, av.ExitError | av.BlockingIOError) else error.strerror
    if frames_read is None:
        return DarknetError(f"{source.name}: cannot be opened as a video ({reason}). {_REMEDIES[source.kind]}")
    remedy = "Check the connection." if source.kind == "url" else _REMEDIES[source.kind]
    return DarknetError(f"{source.name}: reading failed after {counted(frames_read, 'frame')} ({reason}). {remedy}")


def open_container(source: Source) -> InputContainer:
    try:
        if source.kind == "file":
            with reading(source.address):  # for the usual message about a missing file
                pass
            # The prefix keeps a name like 12:30.mp4 from being taken for a protocol.
            return _av_open(f"file:{os.path.abspath(source.address)}")
        address, driver, options = _camera(source) if source.kind == "camera" else _url(source)
        return _av_open(address, "r", driver, container_options=options, timeout=TIMEOUT)
    except av.FFmpegError as error:
        raise explained(source, error) from None


def _url(source: Source) -> tuple[str, None, dict[str, str]]:
    warnings.filterwarnings("ignore", "The demuxer did not use", module=__name__)  # only a redirection may need them
    options = {"rtsp_flags": "prefer_tcp", "tls_verify": "1"}  # UDP loses packets; FFmpeg would trust any certificate
    if source.is_surely_live:
        options["fpsprobesize"] = "3"  # FFmpeg would watch for two seconds, only to guess the frame rate
    if authorities := ssl.get_default_verify_paths().cafile:
        options["ca_file"] = authorities
    return source.address, None, options


def _camera(source: Source) -> tuple[str, str, dict[str, str]]:
    if sys.platform == "darwin":
        return f"{source.address}:none", "avfoundation", {"framerate": "30"}  # few cameras have its default, 29.97
    if sys.platform == "win32":  # DirectShow knows cameras by name only
        names = [device.name for device in av.enumerate_input_devices("dshow") if "video" in device.media_types]
        if int(source.address) >= len(names):
            raise DarknetError(f"{source.name}: there are {len(names)} cameras, numbered from 0. {_REMEDIES['camera']}")
        return f"video={names[int(source.address)]}", "dshow", {}
    return f"/dev/video{source.address}", "v4l2", {}


class Appearance(NamedTuple):
    """What a player needs besides the pixels."""

    pixel_aspect: Fraction
    primaries: int
    transfer: int


class Reader:
    """Iterate once for each connection. Damage in a recording is passed over, and raised after the last frame.

    Only each `every`th frame is given. A live source numbers its frames on from `after`, and a recording passes over
    those up to that one, unless it `replays` them.
    """

    def __init__(
        self, source: Source, live: bool | None, with_sound: bool, every: int, after: int, replays: bool
    ) -> None:
        self.source, self._live, self._with_sound, self._every = source, live, with_sound, every
        self._connect()
        self._first_number, self._passed_over = (after + 1, 0) if self.is_live else (1, 0 if replays else after)
        self.stated_frames = self._stream.frames or None
        self.is_endless = self.is_live and (source.kind == "file" or not self._container.duration)
        self.frames_read = 0
        self.last_number: int | None = None  # of a recording, once its end is reached
        self.has_sound, self.audio = self._audio is not None, self._audio and _detached(self._audio)
        self.sound: deque[av.Packet[Any]] = deque()  # on the frames' clock, for the writer to take
        start = self._container.start_time
        starts_anywhere = self.is_live or self._format == "avi" or start is None
        self._clock = Clock(None if starts_anywhere else Fraction(max(0, start or 0), av.time_base), 1 / self.rate)
        self._is_damaged = False
        self._end = 0.0  # of the latest packet

    def _connect(self) -> None:
        self._container = container = open_container(self.source)
        self._format = container.format.name.split(",")[0]
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            container.close()
            raise DarknetError(f"{self.source.name}: holds no video that FFmpeg can decode. Convert it to H.264.")
        self._stream = stream
        self.rate = stream.guessed_rate or stream.average_rate or _USUAL_RATE
        self.time_base = stream.time_base or 1 / self.rate
        self._audio = next(iter(container.streams.audio), None) if self._with_sound else None
        self.is_live = self._live = self._seems_live() if self._live is None else self._live
        stream.codec_context.thread_type = "SLICE" if self.is_live else "AUTO"  # a thread for each frame adds delay

    def reconnect(self) -> None:
        """After `close`. Numbers and times go on from where they were."""
        self._connect()
        self._clock.restart(min(time.monotonic() - self._arrived, _LONGEST_PAUSE))
        if self._audio and not (self.audio and self.audio.codec_context.name == self._audio.codec_context.name):
            self._audio = None

    def close(self) -> None:
        self._container.close()

    def __iter__(self) -> Iterator[Callable[[], Frame]]:
        """Most frames of a stream may be dropped, so each of those is turned into RGB only when it is called for."""
        upright, number, now = None, 0, 0.0
        has_backlog = self.is_live and self.source.kind == "url" and self.source.is_surely_live
        fresh_from = time.monotonic() + _CATCHING_UP * has_backlog
        try:
            for decoded in self._decode():
                now = float(self._clock.time(self._stamp(decoded)))
                if upright is None:
                    upright, started = self._begin(decoded), time.monotonic() - now
                if self.is_live and (self._format in _SEGMENTED or self.source.kind == "file"):
                    time.sleep(min(max(0, started + now - time.monotonic()), 1))  # these come faster than they play
                self._arrived, index, self.frames_read = time.monotonic(), self.frames_read, self.frames_read + 1
                if index % self._every or index < self._passed_over or self._arrived < fresh_from:
                    continue
                number, timestamp = self._first_number + index, datetime.now().astimezone() if self.is_live else None
                duration = self._every * float(decoded.duration * self.time_base or 1 / self.rate)
                make_frame = cache(partial(upright.frame, decoded, number, now, duration, timestamp))
                if not self.is_live or self.source.kind == "camera":  # a driver's buffer is gone once it is closed
                    make_frame()
                yield make_frame
        except av.FFmpegError as error:
            raise explained(self.source, error, self.frames_read) from None
        self.last_number = None if self.is_live else number
        if not self.frames_read:
            raise DarknetError(f"{self.source.name}: holds no frame that can be decoded. Check that it plays.")
        if not self.is_live and (self._is_damaged or self._end < self._stated_seconds() - _LENGTH_SLACK):
            raise DarknetError(
                f"{self.source.name}: the video is damaged or cut short. The results cover the {self.frames_read:,} "
                f"frames that could be read, up to {now:.1f} s. Copy or export it again."
            )

    def _begin(self, first: av.VideoFrame) -> "_Upright":
        self._is_damaged &= self._format in _WITH_STATED_LENGTH  # a capture may begin between key frames
        upright = _Upright(first)
        stated = self._stream.sample_aspect_ratio  # since PyAV 19, this is no Fraction
        aspect = Fraction(stated.numerator, stated.denominator) if stated else Fraction(1)
        self.appearance = Appearance(
            1 / aspect if upright.is_sideways else aspect, first.color_primaries, first.color_trc
        )
        return upright

    def _decode(self) -> Iterator[av.VideoFrame]:
        last_frame = time.monotonic()
        for packet in self._packets():
            if self.is_live and time.monotonic() - last_frame > 2 * TIMEOUT:  # a camera's sound may outlive its video
                raise DarknetError(f"{self.source.name}: sends no frame that can be decoded. Check that it plays.")
            stamp = packet.dts if packet.pts is None else packet.pts
            if stamp is not None:
                self._end = max(self._end, (stamp + (packet.duration or 0)) * float(packet.time_base))
            if packet.stream is self._audio:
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
                last_frame = time.monotonic() if frames else last_frame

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
        if self.is_live and self._format in _WITHOUT_STAMPS:
            return Fraction(time.monotonic())
        ticks = frame.dts if self._format == "avi" else frame.pts  # AVI stores only the order of decoding
        return None if ticks is None else ticks * self.time_base

    def _seems_live(self) -> bool:
        if self.source.is_surely_live or self.source.kind == "file":
            return self.source.is_surely_live
        has_size = self._format not in _SEGMENTED and (self._container.size or 0) > 0
        return not (self._container.duration or has_size)

    def _stated_seconds(self) -> float:
        if self._format == "avi":  # FFmpeg scales the duration down to the file's size
            return float(self._stream.frames * self.time_base)
        return (self._container.duration or 0) / av.time_base if self._format in _WITH_STATED_LENGTH else 0


def _detached(audio: av.AudioStream) -> av.AudioStream | None:
    """A copy in a container of its own, as the writer may need it after ours is closed. None for an unknown codec."""
    with suppress(ValueError, av.FFmpegError):
        return av.open(io.BytesIO(), "w", "null").add_stream_from_template(audio)
    return None


class _Upright:
    """Decoded frames as RGB arrays, turned as a player shows them. A phone stores them as its sensor lay."""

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

    def frame(self, decoded: av.VideoFrame, number: int, time: float, duration: float, when: datetime | None) -> Frame:
        turned = self._turned(decoded) if self._filters else decoded
        pixels = np.asarray(self._reformatter.reformat(turned, format="rgb24", threads=1).to_ndarray(), np.uint8)
        pixels.flags.writeable = False
        return Frame(number, time, duration, pixels, when)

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
