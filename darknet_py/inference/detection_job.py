"""The work of `detect`: a job over images and videos, which also saves drawings and labels."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from ..errors import DarknetError, counted, warn
from ..io.inputs import VIDEO_SUFFIXES
from ..io.kinds import DRAWING
from ..io.outputs import DRAWN_SUFFIXES, Target, encode_image
from ..io.video.sources import Source
from ..results.detections import Detections
from ..results.formats import is_hidden, shown
from ..utils.files import writing
from ..utils.prefetch import map_ahead
from .job import Item, Job, pace, with_progress
from .labelling import Labeller
from .tracking import Tracker
from .video import detect_video

if TYPE_CHECKING:
    from ..io.video.reader import Reader

_SPARE_BLOCKS = 8  # of 16 MB, which Pillow keeps for the next image: fresh pages cost as much as decoding
_log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class DetectionJob(Job[Detections]):
    videos: Sequence[str] = ()
    save: Path | None = None  # a folder for the drawings, or for one input the file itself
    labeller: Labeller | None = None
    track: bool = False

    def __post_init__(self) -> None:
        if self._saves_to(VIDEO_SUFFIXES) and (self.images or len(self.videos) > 1):
            raise DarknetError(f"{self.save}: a video file can hold only one video's drawings. Give --save a folder.")
        if self._saves_to(DRAWN_SUFFIXES) and (self.videos or len(self.images) > 1):
            raise DarknetError(f"{self.save}: an image file can hold only one image's drawing. Give --save a folder.")
        if self.labeller and not self.images:
            raise DarknetError(
                "--save-labels labels images, and there are none. Save a video's frames as images first."
            )
        if self.track and not self.videos:
            raise DarknetError("--track follows objects through a video, and there is none among the inputs.")

    @property
    def _input_count(self) -> int:
        return len(self.images) + len(self.videos)

    def _saves_to(self, suffixes: tuple[str, ...]) -> bool:
        """Whether `save` names such a file, and not a folder."""
        return self.save is not None and self.save.suffix.lower() in suffixes and not self.save.is_dir()

    def _process(self) -> None:
        super()._process()
        for address in self.videos:
            source = Source.of(address)
            target = self._video_target(source)
            if source.name in self._earlier.finished_videos and source.kind == "file":
                if target:
                    target.claim(DRAWING)  # its drawing keeps that name
                continue
            try:
                self._detect_frames(address, source, target)
            except DarknetError as error:
                self._on_error(error)

    # Images

    def _items(self, indices: Sequence[int]) -> Iterator[Item[Detections]]:
        """An item comes out only once its files are saved, so that --resume never passes over a missing one."""

        def labelled() -> Iterator[Item[Detections]]:
            for item in super(DetectionJob, self)._items(indices):
                if self.labeller:
                    self.labeller.save(item.name, item.result)
                item.result = shown(item.result)
                yield item

        yield from self._drawn(labelled()) if self.save or self._input_count == 1 else labelled()
        if self.labeller:
            self.labeller.finish()

    def _drawn(self, items: Iterator[Item[Detections]]) -> Iterator[Item[Detections]]:
        paths: list[Path] = []  # by image, those that --resume leaves out included, so that each keeps its name

        def with_paths() -> Iterator[tuple[Item[Detections], Path]]:
            for item in items:
                paths.extend(map(self._drawing_path, self.images[len(paths) : item.number]))
                yield item, paths[-1]

        def draw(job: tuple[Item[Detections], Path]) -> tuple[Item[Detections], int]:
            item, path = job
            image = item.result.draw(item.name if item.pixels is None else item.pixels)
            with writing(path) as file:
                file.write(encode_image(image, path))
            return item, 10 * image.width * image.height  # bytes in use: the pixels, and Pillow's copies of them

        Image.core.set_blocks_max(_SPARE_BLOCKS)  # type: ignore[attr-defined]
        yield from (item for item, _ in map_ahead(draw, with_paths(), bytes_of=lambda drawn: drawn[1]))
        if len(self.images) == len(paths) == 1:
            _log.info(f"Saved {paths[0]}")
        elif renamed := [pair for pair in zip(self.images, paths, strict=False) if Path(pair[0]).stem != pair[1].stem]:
            warn(
                f"{counted(len(renamed), 'drawing')} got a number after the name, to keep another file of that name. "
                f"For example, {renamed[0][0]} is drawn in {renamed[0][1]}."
            )

    def _drawing_path(self, image: str) -> Path:
        if self.save:
            wanted = self.save if self._saves_to(DRAWN_SUFFIXES) else self.save / f"{Path(image).stem}.jpg"
            return self.outputs.claim(wanted, DRAWING, quiet=len(self.images) > 1)
        return self.outputs.claim("predictions.jpg", DRAWING, keep_name=True)

    # Videos

    def _video_target(self, source: Source) -> Target | None:
        if self.save:
            wanted = self.save if self._saves_to(VIDEO_SUFFIXES) else self.save / f"{source.stem}.mp4"
            return Target(wanted, self.outputs)
        if self._input_count == 1 and source.kind == "file" and not self.out:  # nobody's camera is recorded unasked
            return Target(Path("predictions.mp4"), self.outputs)
        return None

    def _detect_frames(self, address: str, source: Source, target: Target | None) -> None:
        readers: list[Reader] = []
        tracker = Tracker() if self.track else None
        started, done, dropped = time.perf_counter(), 0, 0
        results = detect_video(self.predictor, address, save=target, track=tracker or False, on_open=readers.append)
        try:
            with closing(results):
                first = next(results)  # this opens the source
                if readers[0].is_live:
                    _log.info(f"{source.name} is live: frames are dropped to keep up. Ctrl-C stops.")
                # An interrupted recording is run again from its start, so that its drawing and its ids come out whole.
                logged = 0 if readers[0].is_live else self._earlier.last_frames.get(source.name, 0)
                frames = with_progress(chain([first], results), readers[0].stated_frames, " frames")
                for done, (frame, found) in enumerate(frames, 1):
                    dropped = frame.number - done
                    if frame.number > logged:
                        self._emit(Item(frame.number, source.name, shown(found), frame.time))
        finally:  # also after Ctrl-C, the usual end of a live source
            if done:
                drops = f" {dropped:,} dropped." if dropped else ""
                _log.info(f"{source.name}: {pace(done, 'frame', started)}{drops}")
            if done and tracker:
                counts = [f"{name}: {count:,}" for name, count in tracker.counts.items() if not is_hidden(name)]
                _log.info(f"Counted in {source.name}: {', '.join(counts) or 'nothing'}")
