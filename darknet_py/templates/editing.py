"""Changing a cfg's values while its comments and layout stay."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..cfg.graph import Graph
from ..cfg.spec import Spec
from ..cfg.syntax import MAX_MEGABYTES, split_comment
from ..errors import DarknetError
from ..utils.files import read_text

_KEY = re.compile(r"\s*(\w+)\s*=\s*")


class Edit(NamedTuple):
    spec: Spec
    key: str
    value: object  # None comments the key out


def edited(graph: Graph, edits: Iterable[Edit]) -> bytes:
    """With the line ends that every Darknet reads. Comments in a legacy encoding keep their bytes."""
    try:
        lines = read_text(graph.path, "cfg file", MAX_MEGABYTES, errors="surrogateescape").rstrip().split("\n")
    except UnicodeDecodeError:
        raise DarknetError(f"{graph.path}: its UTF-16 text is damaged. Save the file as UTF-8.") from None
    values: dict[int, dict[str, object]] = {spec.section.line: {} for spec in (graph.net, *graph.layers)}
    for spec, key, value in edits:
        values[spec.section.line][key] = value
    result = lines[: graph.net.section.line - 1]
    for start, following in zip(values, [*list(values)[1:], len(lines) + 1], strict=True):
        result += _section(lines[start - 1], lines[start : following - 1], values[start])
    return "\n".join([*result, ""]).encode(errors="surrogateescape")


def _section(header: str, body: list[str], values: dict[str, object]) -> Iterator[str]:
    matches = [_KEY.match(line) for line in body]
    present = {match[1] for match in matches if match}
    yield header
    yield from (f"{key}={value}" for key, value in values.items() if key not in present and value is not None)
    for line, match in zip(body, matches, strict=True):
        if not match or match[1] not in values:
            yield line
        elif values[match[1]] is None:
            yield f"# {line}"
        else:
            yield f"{match[0]}{values[match[1]]}{line[max(match.end(), len(split_comment(line)[0].rstrip())) :]}"
