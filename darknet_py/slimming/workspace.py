"""The files of one `slim` job: its two results, and the folder that lets it resume."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import DarknetError
from ..utils.files import StrPath, explaining_write_errors, reading


class Workspace:
    def __init__(self, name: StrPath) -> None:
        stem = os.path.expanduser(name).removesuffix(".cfg").removesuffix(".weights")
        if os.path.basename(stem) in ("", ".", ".."):
            raise DarknetError(f"{name}: this cannot name the new files. Give a name such as small or models/small.")
        self.cfg, self.weights, self.folder = (Path(stem + ending) for ending in (".cfg", ".weights", ".slimming"))
        self.working_cfg, self.pruned_weights = self.folder / "slim.cfg", self.folder / "pruned.weights"

    def require_free(self) -> None:
        for path in (self.cfg, self.weights):
            if os.path.lexists(path):
                raise DarknetError(f"{path}: this file exists, and slim replaces nothing. Choose another NAME.")

    @contextmanager
    def opened(self, inputs: list[StrPath], settings: object) -> Iterator[None]:
        """Hold the folder for this job. It is removed when the job ends well, or if it holds nothing to resume."""
        self.require_free()
        fingerprint, record = _fingerprint(inputs, settings), self.folder / "job"
        lock = FileLock(self.folder / "lock", timeout=0)
        with explaining_write_errors(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            if any(self.folder.iterdir()) and not (record.exists() and record.read_text() == fingerprint):
                raise DarknetError(
                    f"{self.folder}: it holds the work of a job with other files or options. "
                    "Give the same ones to resume that, or choose another NAME."
                )
            record.write_text(fingerprint)
            try:
                lock.acquire()
            except Timeout:
                raise DarknetError(f"{self.folder}: another slim is at work here. Wait for it to end.") from None
        is_done = False
        try:
            yield
            is_done = True
        finally:
            lock.release()
            if is_done or not self.pruned_weights.exists():
                shutil.rmtree(self.folder, ignore_errors=True)

    def checkpoint(self, label: str) -> Path | None:
        path = self.folder / f"{self.working_cfg.stem}_{label}.weights"
        return path if path.exists() else None


def _fingerprint(inputs: list[StrPath], settings: object) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    for path in inputs:
        with reading(path) as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
