"""The classes of a new project: those that the data set declares or uses, or the user's choice among them."""

import os
import unicodedata
from collections.abc import Collection, Sequence

from ...errors import DarknetError, did_you_mean, quoted
from ...io.inputs import LIST_SUFFIXES
from ...io.names import read_names
from ...io.yaml_files import MAX_CLASSES, YAML_SUFFIXES
from ...utils.files import UNDECODABLE

_PLACEHOLDERS = ("background", "_background_", "__background__", "__ignore__", "N/A")  # declared, but no class


def given_names(text: str) -> tuple[str, ...]:
    """The value of --classes: a file, a count, or names with commas between them."""
    if os.path.isfile(text) or text.lower().endswith((".names", *LIST_SUFFIXES, *YAML_SUFFIXES)):
        names = read_names(os.path.expanduser(text))
    elif text.isascii() and text.isdigit():
        names = numbered(int(min(float(text), MAX_CLASSES + 1)))
    else:
        names = tuple(" ".join(name.split()) for name in text.removesuffix(",").split(","))
    if not (0 < len(names) <= MAX_CLASSES and all(names)):
        raise DarknetError(f"--classes {text[:200]}: give 1 to {MAX_CLASSES:,} classes, as in --classes cat,dog.")
    return names


def numbered(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def exported_classes(source: str, declared: Sequence[str], used: Collection[str]) -> list[str]:
    """In the declared order. Those that are only used follow, sorted, with numbers by their value."""
    if unreadable := [name for name in (*declared, *used) if UNDECODABLE in name]:  # two might have become one
        raise DarknetError(f"{source}: the class {quoted(unreadable[0])} is in a legacy encoding. Save it as UTF-8.")
    real = [name for name in declared if name in used or name not in _PLACEHOLDERS]
    return list(dict.fromkeys([*real, *sorted(used, key=lambda name: name.zfill(20) if name.isdecimal() else name)]))


def chosen_by_name(given: Sequence[str], classes: Sequence[str], is_ordered: bool) -> Sequence[str]:
    """For each of the `given` names, the data set's class that it stands for. Other classes are left out."""
    given = [unicodedata.normalize("NFC", name) for name in given]  # as the data set's are
    unknown = [name for name in given if name not in classes]
    if len(unknown) == len(given) == len(classes) and is_ordered:  # all are renamed
        return classes
    if unknown and not set(classes) <= set(given):  # more likely a slip than a class without objects
        shown = ", ".join(classes[:20]) + (", ..." if len(classes) > 20 else "")
        raise DarknetError(
            f"--classes: the data set has no class {quoted(unknown[0])}.{did_you_mean(unknown[0], classes)} "
            f"Choose from {shown}."
        )
    return given
