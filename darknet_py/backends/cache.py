"""Traced and calibrated models and tuning results, kept on disk. Losing or damaging any of it costs only time."""

import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

from ..cfg.graph import Graph
from ..errors import DarknetError
from ..utils.files import writing
from ..weights import Weights, file_chunks

MAX_BYTES = 2_000_000_000
_DIGEST_SIZE = hashlib.sha256().digest_size
_PACKAGE = Path(__file__).parents[1]


def folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "darknet_py", "models")


def key_for(graph: Graph, libraries: Iterable[str], weights: Weights | None = None, more: Iterable[bytes] = ()) -> str:
    """Stands for all that a model depends on, this package's source included."""
    layers = [(layer.kind, layer.sources, layer.settings()) for layer in graph.layers]
    installed = list(map(_installation, libraries))
    digest = hashlib.sha256(repr((graph.input, graph.dialect, graph.tree, layers, installed)).encode())
    source = map(Path.read_bytes, sorted(_PACKAGE.rglob("*.py")))
    for chunk in chain(source, file_chunks(graph, weights) if weights else (), more):
        digest.update(chunk)
    return digest.hexdigest()


def _installation(library: str) -> tuple[str, int] | None:
    """Changes with each install, and is found without importing it or knowing its distribution's name."""
    spec = find_spec(library)
    return (spec.origin, os.stat(spec.origin).st_mtime_ns) if spec and spec.origin else None


def has(key: str) -> bool:
    with suppress(RuntimeError):
        return os.path.exists(folder() / key)
    return False


def remembered(key: str, make: Callable[[], bytes]) -> bytes:
    with suppress(OSError, RuntimeError):  # the latter, where there is no home folder
        with open(folder() / key, "rb") as file:
            digest, content = file.read(_DIGEST_SIZE), file.read()
        if hashlib.sha256(content).digest() == digest:
            with suppress(OSError):
                os.utime(folder() / key)
            return content
    content = make()
    with suppress(OSError, RuntimeError, DarknetError):
        _store(key, content)
    return content


def _store(key: str, content: bytes) -> None:
    room = MAX_BYTES - _DIGEST_SIZE - len(content)
    if room < 0:
        return
    folder().mkdir(mode=0o700, parents=True, exist_ok=True)  # the weights may be private
    for path in sorted(folder().iterdir(), key=os.path.getmtime, reverse=True):
        room -= path.stat().st_size
        if room < 0:
            path.unlink()
    with writing(folder() / key) as file:
        file.writelines([hashlib.sha256(content).digest(), content])
