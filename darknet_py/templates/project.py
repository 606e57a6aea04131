"""The files of a new project, and writing them without replacing any."""

import os
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ..cfg.graph import Graph, read_graph
from ..errors import DarknetError
from ..utils.files import writing


@dataclass(frozen=True)
class Project:
    stem: Path  # each file is named by adding to this

    def path(self, ending: str) -> Path:
        return Path(f"{self.stem}.{ending}")

    def require_free(self, endings: Iterable[str]) -> None:
        if taken := [str(path) for path in map(self.path, endings) if os.path.lexists(path)]:
            raise DarknetError(f"{', '.join(taken)}: already there, and kept. Choose another name for the project.")

    def data_file(self, classes: int, lists: Iterable[str]) -> bytes:
        name = f"./{self.stem.name}" if self.stem.name[0] in "#; " else self.stem.name  # or it would start a comment
        keys = (f"{key}={name}.{key}.txt" for key in lists)
        return lines_file([f"classes={classes}", *keys, f"names={name}.names", "backup=backup"])

    def list_file(self, images: Sequence[str]) -> bytes:
        """Images in the project's folder are named from there, so that the folder can be moved."""
        home = os.path.join(os.path.abspath(self.stem.parent), "")
        return lines_file(image.removeprefix(home).replace(os.sep, "/") for image in images)

    def write(self, contents: dict[str, bytes]) -> None:
        """All the files or, if one cannot be made, none."""
        self.require_free(contents)
        with ExitStack() as stack:
            for ending, content in contents.items():
                stack.enter_context(writing(self.path(ending))).write(content)


def lines_file(lines: Iterable[str]) -> bytes:
    try:
        return "".join(f"{line}\n" for line in lines).encode()
    except UnicodeEncodeError as error:
        name = error.object[: error.end].rpartition("\n")[2]
        raise DarknetError(f"{name}...: this name is in a legacy encoding. Change it to UTF-8.") from None


def read_back(cfg: bytes, template: Graph) -> Graph:
    """The new cfg as a graph, so that one that would not load is never written."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "new.cfg")
        path.write_bytes(cfg)
        try:
            return read_graph(path, dialect=template.dialect.name)
        except DarknetError as error:
            reason = str(error).replace(folder + os.sep, "")
            raise DarknetError(f"{template.path}: it cannot be adapted to these classes. {reason}") from None
