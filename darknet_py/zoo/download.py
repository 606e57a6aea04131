"""Downloads a file that is checked before it takes its name."""

import hashlib
from collections.abc import Iterator
from http.client import HTTPException
from pathlib import Path
from urllib.request import Request, urlopen

from tqdm import tqdm

from .. import __version__
from ..errors import DarknetError
from ..utils.files import reading, writing
from .catalog import RemoteFile

_TIMEOUT_SECONDS = 30
_CHUNK_BYTES = 1 << 18


class _Rejected(Exception):
    """One address failed; another may do."""


def is_intact(path: Path, remote: RemoteFile) -> bool:
    with reading(path) as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        return file.tell() in remote.sizes and remote.sha256 in (None, digest)


def download(remote: RemoteFile, path: Path) -> None:
    failures = []
    for url in remote.urls:
        try:
            with writing(path) as file:
                file.writelines(_checked_chunks(url, remote, path.name))
            return
        except _Rejected as failure:
            failures.append(f"{url}: {failure}")
    raise DarknetError(
        f"{path}: could not be downloaded ({'; '.join(failures)}). "
        "Check the connection and try again, give --mirror, or put the file there yourself."
    )


def _checked_chunks(url: str, remote: RemoteFile, label: str) -> Iterator[bytes]:
    digest, received, expected = hashlib.sha256(), 0, max(remote.sizes)
    try:
        request = Request(url, headers={"User-Agent": f"darknet_py/{__version__}"})
        with (
            urlopen(request, timeout=_TIMEOUT_SECONDS) as response,
            tqdm(desc=label, total=expected, unit="B", unit_scale=True, leave=False, disable=None) as bar,
        ):
            while received <= expected and (chunk := response.read(_CHUNK_BYTES)):
                if not received and chunk[:99].lstrip().lower().startswith((b"<!doctype", b"<html")):
                    raise _Rejected("it sent a web page")
                digest.update(chunk)
                received += len(chunk)
                bar.update(len(chunk))
                yield chunk
    except (OSError, HTTPException, ValueError) as error:
        raise _Rejected(error) from error
    if received not in remote.sizes:
        raise _Rejected(f"it sent {'more' if received > expected else f'{received:,} bytes'}, not {expected:,} bytes")
    if remote.sha256 not in (None, digest.hexdigest()):
        raise _Rejected("the SHA-256 differs from the official file's")
