"""How the package tells users of a problem with their input."""

import difflib
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

_JOINERS = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"  # part of the spelling in Persian and Indic scripts


class DarknetError(Exception):
    """A problem that the user can mend. The message names the file, the place in it and the remedy."""


class DarknetWarning(UserWarning):
    """Something in a user's file that looks like a mistake but does not stop the job."""


OnError = Callable[[DarknetError], None]  # a reader goes on past the problem if this returns


def fail(error: DarknetError) -> None:
    raise error from None


def warn(message: str) -> None:
    warnings.warn(printable(message), DarknetWarning, stacklevel=2)


def printable(text: object) -> str:
    """Escape control characters, so that a file's content cannot drive the terminal or forge a line."""
    return "".join(char if char.isprintable() or _is_spacing(char) else ascii(char)[1:-1] for char in str(text))


def _is_spacing(char: str) -> bool:
    return char in _JOINERS or unicodedata.category(char) == "Zs"


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def quoted(text: str) -> str:
    """A user's text for a message, cut short if it is long."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no choice is close."""
    close = difflib.get_close_matches(word[:60].lower(), list(choices), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


@contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Around the import of an optional package."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise DarknetError(
            f"{purpose} needs the package {error.name}. In darknet_py's folder, run: pip install '.[{extra}]'"
        ) from error


def is_out_of_memory(error: BaseException) -> bool:
    """On a CPU, torch raises a plain RuntimeError."""
    return (
        isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError" or "can't allocate" in str(error)
    )
