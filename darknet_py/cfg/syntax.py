"""Cfg text as sections of key=value lines, before any key has a meaning."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

from ..errors import DarknetError, OnError, fail, quoted, warn
from ..utils.files import StrPath, read_lines

MAX_MEGABYTES = 4
MAX_LAYERS = 10_000
_MAX_WARNINGS = 20
_DOUBLED_COMMA = re.compile(r",\s*,")
_COMMENT = re.compile(r"[#;]|(?<!\S)//")


class Option(NamedTuple):
    value: str
    line: int
    commented: bool


@dataclass(frozen=True)
class Section:
    path: str
    line: int
    name: str
    options: dict[str, Option] = field(default_factory=dict)

    def place(self, key: str | None = None) -> str:
        """`file:line` of a key, or of the section if it does not set the key."""
        return f"{self.path}:{self.options[key].line if key in self.options else self.line}"

    def with_keys(self, **values: object) -> "Section":
        options = {name: Option(str(value), self.line, False) for name, value in values.items()}
        return replace(self, options=self.options | options)

    def add(self, code: str, line: int, commented: bool = False) -> list[str]:
        """Take a line without its comment, and return any warning about it."""
        key, _, value = (part.strip() for part in code.partition("="))
        if not (key and value):
            return [f"{self.path}:{line}: {quoted(code)} is ignored: it is not a key=value line."]
        first = self.options.setdefault(key, Option(value, line, commented))
        if first.value == value and _DOUBLED_COMMA.search(value):
            return [f"{self.path}:{line}: a doubled comma is read as one. Darknet would read a 0 between the two."]
        if first.value == value:
            return []
        return [
            f"{self.path}:{line}: {quoted(key)} is already set on line {first.line}. "
            f"As in Darknet, that first value, {quoted(first.value)}, counts."
        ]


def read_sections(path: StrPath, on_error: OnError = fail) -> list[Section]:
    sections: list[Section] = []
    oddities: list[str] = []
    for number, line in enumerate(read_lines(path, "cfg file", MAX_MEGABYTES), 1):
        code, comment = split_comment(line)
        code = code.strip()
        if not code:
            continue
        if code.startswith("["):
            sections.append(Section(str(path), number, _section_name(code, f"{path}:{number}", on_error)))
            if len(sections) > MAX_LAYERS + 1:
                raise DarknetError(f"{path}:{number}: a cfg may have at most {MAX_LAYERS:,} layers. Remove some.")
        elif not sections and code.startswith("<"):
            raise DarknetError(f"{path}:{number}: this is a web page, not a cfg. Download the raw file instead.")
        elif not sections:
            oddities.append(f"{path}:{number}: {quoted(code)} is ignored: it comes before the first section.")
        else:
            oddities += sections[-1].add(code, number, bool(comment))
    if not sections:
        raise DarknetError(f"{path}:1: there is no [net] section, so this is not a cfg. Check the arguments' order.")
    warn_of(oddities)
    return sections


def split_comment(line: str) -> tuple[str, str]:
    code = _COMMENT.split(line, maxsplit=1)[0]
    return code, line[len(code) :]


def warn_of(oddities: Iterable[str]) -> None:
    for count, oddity in enumerate(islice(oddities, _MAX_WARNINGS + 1)):
        warn(oddity if count < _MAX_WARNINGS else "Further warnings of this kind are not shown.")


def write_sections(sections: list[Section]) -> str:
    """The plainest text for these sections, which every Darknet reads."""
    return "\n".join(
        f"[{section.name}]\n" + "".join(f"{key}={option.value}\n" for key, option in section.options.items())
        for section in sections
    )


def _section_name(code: str, place: str, on_error: OnError) -> str:
    if not code.endswith("]"):
        on_error(DarknetError(f"{place}: {quoted(code)} is not a section header. Write [name] on a line of its own."))
        return code[1:].partition("]")[0].strip()
    return code[1:-1].strip()
