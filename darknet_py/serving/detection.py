"""The routes that take an image and give its boxes: ours and DeepStack's."""

import asyncio
import copy
import io
import json
from collections.abc import AsyncGenerator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import TypeVar

from PIL import Image
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from ..errors import DarknetError, quoted
from ..inference.detector import Detector, class_numbers
from ..io.images import explaining_decode_errors, open_image
from ..results.detections import Detections
from ..results.formats import Record, shown
from ..utils.threads import usable_cores
from .server import require_key

Number = TypeVar("Number", int, float)
MAX_BODY_BYTES, MAX_HELD_BYTES = 64_000_000, 512_000_000  # of one request, and of all together
MAX_PIXELS, MAX_SIDE = 80_000_000, 65_535
MAX_WAITING = 64
UPLOAD_SECONDS = 60
_FORMATS = ("JPEG", "MPO", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "PPM")  # for EPS, Pillow runs a program
_OPTIONS = ("threshold", "min_confidence", "classes", "limit")


def as_result_json(record: Record[Detections]) -> Response:
    frame, (width, height) = json.loads(record.json), record.result.image_size or (0, 0)
    for each, corners in zip(frame["objects"], _corners(record.result), strict=True):
        each["pixel_coordinates"] = corners
    return JSONResponse(frame | {"width": width, "height": height})


def as_deepstack(record: Record[Detections]) -> Response:
    rows = zip(record.result.class_name, record.result.confidence.tolist(), _corners(record.result), strict=True)
    predictions = [{"label": name, "confidence": round(score, 6), **corners} for name, score, corners in rows]
    return JSONResponse({"success": True, "predictions": predictions})


class DetectionService:
    """The event loop takes the uploads. A thread for each core then takes one image after another all the way."""

    def __init__(self, detector: Detector) -> None:
        self._detector, self._threads = detector, usable_cores()
        self._workers, self._waiting, self._long_job = ThreadPoolExecutor(self._threads), 0, ExitStack()
        self._held_bytes: dict[int, int] = {}

    async def answer(self, write: Callable[[Record[Detections]], Response], request: Request) -> Response:
        if unknown := set(request.query_params) - set(_OPTIONS):
            raise DarknetError(f"The query has no option {quoted(min(unknown))}. It takes {', '.join(_OPTIONS)}.")
        try:
            name, image, fields = await self._upload(request)
            require_key(request, fields.get("api_key", ""))
            options = fields | dict(request.query_params)
            return await self._in_turn(request, lambda: write(Record(1, name, self._find(image, options))))
        finally:
            self._held_bytes.pop(id(request), None)

    async def _upload(self, request: Request) -> tuple[str, bytes, dict[str, str]]:
        """The image's name and bytes, and the form's other fields."""
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
                    return "", b"".join([chunk async for chunk in self._chunks(request)]), {}
                parser = MultiPartParser(request.headers, self._chunks(request), max_files=1)
                parser.spool_max_size = MAX_BODY_BYTES  # so that no photo touches the disk
                form = await parser.parse()
        except TimeoutError:
            raise HTTPException(408, f"The upload took over {UPLOAD_SECONDS} seconds. Send a smaller image.") from None
        except MultiPartException as error:
            raise DarknetError(f"The form cannot be read: {error.message}") from None
        fields = {name: value for name, value in form.items() if isinstance(value, str)}
        file = form.get("image")
        return (file.filename or "", await file.read(), fields) if isinstance(file, UploadFile) else ("", b"", fields)

    async def _chunks(self, request: Request) -> AsyncGenerator[bytes, None]:
        self._require_room(int(request.headers.get("content-length", 0)))
        async for chunk in request.stream():
            self._held_bytes[id(request)] = size = self._held_bytes.get(id(request), 0) + len(chunk)
            self._require_room(size)
            yield chunk

    def _require_room(self, body_bytes: int) -> None:
        if body_bytes > MAX_BODY_BYTES:
            raise HTTPException(413, f"The body is over {MAX_BODY_BYTES:,} bytes. Send a smaller image.")
        if self._waiting >= MAX_WAITING or sum(self._held_bytes.values()) > MAX_HELD_BYTES:
            raise HTTPException(503, "Too many images are waiting. Try again in a moment.", {"Retry-After": "1"})

    async def _in_turn(self, request: Request, work: Callable[[], Response]) -> Response:
        hung_up = asyncio.ensure_future(request.receive())  # after the body, that is all that can come

        def if_still_wanted() -> Response:
            if hung_up.done():  # Frigate gives up after 0.1 s
                raise ClientDisconnect
            return work()

        self._waiting += 1
        if self._waiting == self._threads + 1:  # from now on, a core for each image gets most done
            self._long_job.enter_context(self._detector.runner.job(images=1000))
        try:
            return await asyncio.get_running_loop().run_in_executor(self._workers, if_still_wanted)
        finally:
            hung_up.cancel()
            self._waiting -= 1
            if self._waiting <= self._threads:
                self._long_job.close()

    def _find(self, image: bytes, options: dict[str, str]) -> Detections:
        detector = self._detector
        if options.get("classes"):
            detector = copy.copy(detector)  # which shares the net
            detector.classes = class_numbers(options["classes"], detector.names)
        threshold = number(options, "threshold" if "threshold" in options else "min_confidence", float)
        _require_plain_image(image)
        found, limit = shown(detector(image, threshold)), number(options, "limit", int)
        return found if limit is None else found[:limit]


def number(options: Mapping[str, str], name: str, kind: type[Number]) -> Number | None:
    text = options.get(name, "")
    with suppress(ValueError):
        if not text or kind(text) >= 0:
            return kind(text) if text else None
    raise DarknetError(f"{name} is {quoted(text)}. Give a number, such as {'20' if kind is int else '0.25'}.")


def _require_plain_image(data: bytes) -> None:
    """From its header alone."""
    if not data:
        raise DarknetError("There is no image. Send its bytes as the body, or as the form's file `image`.")
    image = None
    with explaining_decode_errors("The data"), suppress(Image.DecompressionBombError):
        image = open_image(io.BytesIO(data))
    if not image or image.width * image.height > MAX_PIXELS or max(image.size) > MAX_SIDE:
        raise HTTPException(413, f"The image has over {MAX_PIXELS:,} pixels, or {MAX_SIDE:,} a side. Scale it down.")
    if image.format not in _FORMATS:
        raise HTTPException(415, f"The server takes no {image.format} images. Send JPEG or PNG.")


def _corners(found: Detections) -> list[dict[str, int]]:
    boxes = found.clip().xyxy.round().astype(int).tolist()
    return [dict(zip(("x_min", "y_min", "x_max", "y_max"), box, strict=True)) for box in boxes]
