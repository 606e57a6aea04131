"""Finding the images that cannot be decoded, without decoding a whole large data set."""

import logging
import os
from collections.abc import Iterator, Sequence

from ..errors import DarknetError
from ..io.images import require_decodable
from ..utils.prefetch import map_ahead

MOST_DECODED = 1000
_ENDS = {b"\xff\xd8\xff": b"\xff\xd9", b"\x89PN": b"IEND\xaeB`\x82"}  # JPEG's and PNG's, by how they start


def image_problems(images: Sequence[str], decode_all: bool) -> Iterator[DarknetError]:
    """Past the first MOST_DECODED, a JPEG or PNG that starts and ends as it should is taken to be whole."""
    if len(images) > MOST_DECODED and not decode_all:
        note = f"Of {len(images):,} images, most were checked only at their ends. --decode decodes all."
        logging.getLogger(__name__).info(note)
    doubtful = (path for index, path in enumerate(images) if decode_all or index < MOST_DECODED or not _is_whole(path))
    return filter(None, map_ahead(_problem, doubtful))


def _problem(path: str) -> DarknetError | None:
    try:
        require_decodable(path)
    except DarknetError as error:
        return error
    return None


def _is_whole(path: str) -> bool:
    try:
        with open(path, "rb", buffering=0) as file:
            end = _ENDS[file.read(3)]
            file.seek(-len(end), os.SEEK_END)
            return file.read(len(end)) == end
    except (OSError, KeyError):
        return False
