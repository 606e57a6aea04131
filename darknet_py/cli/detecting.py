"""The work of `detect`: each result is printed, written as JSON, and drawn."""

import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image
from tqdm import tqdm

from ..errors import DarknetError, counted, printable
from ..inference.detector import Detector
from ..inference.video import detect_video
from ..io.inputs import VIDEO_SUFFIXES
from ..io.outputs import IMAGE_MARK, OutputNames
from ..io.video.sources import Source
from ..results.detections import Detections
from ..results.formats import json_frame, json_results, shown, text_lines
from ..utils.arrays import Pixels
from ..utils.files import writing
from ..utils.prefetch import map_ahead
from .common import report

if TYPE_CHECKING:
    from ..io.video.reader import Reader

_JPEG_QUALITY = 92
_SPARE_BLOCKS = 8  # of 16 MB, which Pillow keeps for the next image: fresh pages cost as much as decoding


@dataclass
class Job:
    detector: Detector
    images: list[str]
    videos: list[str]
    names: OutputNames
    out: Path | None
    save: Path | None
    with_boxes: bool
    _add_to_out: Callable[[str], None] | None = field(default=None, init=False)
    _results: int = field(default=0, init=False)
    _errors: list[DarknetError] = field(default_factory=list, init=False)

    @property
    def _inputs(self) -> int:
        return len(self.images) + len(self.videos)

    def run(self) -> None:
        """A bad input is named and passed over, and fails the job at its end."""
        if self._saves_to_file and (self.images or self._inputs > 1):
            raise DarknetError(f"{self.save}: a video file can hold only one video's drawings. Give --save a folder.")
        is_interrupted = False
        results = json_results(self.names.for_results(self.out)) if self.out else nullcontext()
        with stopping_on_sigterm(), results as self._add_to_out:
            if self.images:
                self._detect_images()
            try:
                self._detect_videos()
            except KeyboardInterrupt:  # the usual end of a live source, so what was found is kept
                if not self._results:
                    raise
                is_interrupted = True
            if not self._results:
                self._raise_errors()  # here, so that an earlier run's results stay
        if is_interrupted:
            raise KeyboardInterrupt
        self._raise_errors()

    def _detect_images(self) -> None:
        def to_draw() -> Iterator[tuple[Detections, Pixels, Path]]:
            for index, pixels, everything in self.detector.stream_files(self.images, self._on_error):
                path, found = self.images[index], shown(everything)
                self._emit(index + 1, path, found)
                bar.update(index + 1 - bar.n)
                if self.save:
                    yield found, pixels, self.names.for_image(self.save / f"{Path(path).stem}.jpg")
                elif self._inputs == 1:  # Darknet's own scratch name
                    yield found, pixels, self.names.for_image(Path("predictions.jpg"), replace_any=True)

        def draw(job: tuple[Detections, Pixels, Path]) -> tuple[Path, int]:
            return save_drawing(*job), 3 * job[1].nbytes  # with Pillow's copy

        Image.core.set_blocks_max(_SPARE_BLOCKS)  # type: ignore[attr-defined]
        started, is_single = time.perf_counter(), len(self.images) == 1
        with tqdm(total=len(self.images), unit=" images", leave=False, disable=is_single or None) as bar:
            for target, _ in map_ahead(draw, to_draw(), bytes_of=itemgetter(1)):
                if is_single:
                    report(f"Saved {target}")
        if not is_single:
            report(_pace(self._results, "image", started))

    def _detect_videos(self) -> None:
        for address in self.videos:
            try:
                self._detect_frames(address, Source.of(address))
            except DarknetError as error:
                self._on_error(error)

    def _detect_frames(self, address: str, source: Source) -> None:
        def on_open(reader: "Reader") -> None:
            bar.total = reader.stated_frames
            if reader.is_live:
                report(f"{source.name} is live: frames are dropped to keep up. Ctrl-C stops.")
            if target:
                report(f"Saving {target}")

        target, started, done, dropped = self._video_target(source), time.perf_counter(), 0, 0
        results = detect_video(self.detector, address, save=target, on_open=on_open)
        try:
            with closing(results), tqdm(unit=" frames", leave=False, disable=None) as bar:
                for done, (frame, found) in enumerate(results, 1):
                    dropped = frame.number - done
                    self._emit(frame.number, source.name, shown(found), frame.time)
                    bar.update()
        finally:
            if done:
                report(
                    f"{source.name}: {_pace(done, 'frame', started)}" + (f" {dropped:,} dropped." if dropped else "")
                )

    @property
    def _saves_to_file(self) -> bool:
        return self.save is not None and self.save.suffix.lower() in VIDEO_SUFFIXES and not self.save.is_dir()

    def _video_target(self, source: Source) -> Path | None:
        if self.save:
            return self.names.for_image(self.save if self._saves_to_file else self.save / f"{source.stem}.mp4")
        if self._inputs == 1 and source.kind == "file" and not self.out:  # nobody's camera is recorded unasked
            return self.names.for_image(Path("predictions.mp4"))
        return None

    def _emit(self, number: int, name: str, found: Detections, seconds: float | None = None) -> None:
        prints_json = self.videos and not self.with_boxes
        line = json_frame(number, name, found, seconds) if prints_json or self.out else ""
        if self._add_to_out:
            self._add_to_out(line)
        self._results += 1
        if not prints_json:
            title = printable(name) if seconds is None else f"{printable(name)}, frame {number} at {seconds:.3f} s"
            line = "\n".join([f"{title}: {len(found)} found", *text_lines(found, self.with_boxes)])
        if sys.stdout.isatty():
            tqdm.write(line)  # it redraws the bar, which is wasted on lines that go elsewhere
        else:
            print(f"{line}\n", end="", flush=True)

    def _on_error(self, error: DarknetError) -> None:
        self._errors.append(error)
        if self._inputs > 1:
            report(f"error: {error}")

    def _raise_errors(self) -> None:
        if self._errors and self._inputs == 1:
            raise self._errors[0]
        if self._errors:
            problem = "inputs failed" if self.videos else "images could not be read"
            raise DarknetError(f"{len(self._errors):,} of {self._inputs:,} {problem}; they are named above.")


def save_drawing(found: Detections, pixels: Pixels, target: Path) -> Path:
    with writing(target) as file:
        found.draw(pixels).save(file, "JPEG", quality=_JPEG_QUALITY, comment=IMAGE_MARK)
    return target


@contextmanager
def stopping_on_sigterm() -> Iterator[None]:
    """`kill`, `timeout` and service managers then finish the files, as Ctrl-C does."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _pace(count: int, noun: str, started: float) -> str:
    seconds = time.perf_counter() - started
    return f"{counted(count, noun)} in {seconds:.1f} s ({count / seconds:.1f} a second)."
