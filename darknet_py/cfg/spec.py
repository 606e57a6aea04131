"""A *spec* is a dataclass whose fields declare a section's keys. For example, in [upsample]:

    stride: int = key(integer, 2)

reads the key `stride` as an integer, with a default of 2. The parser, its messages and docs/cfg.md all follow from
these declarations.
"""

from collections.abc import Callable, Iterator
from dataclasses import FrozenInstanceError, dataclass, field, fields
from functools import cache, cached_property
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, dataclass_transform

from ..errors import DarknetError, did_you_mean, quoted, warn
from .dialects import Dialect
from .syntax import Section
from .values import real

T = TypeVar("T")
REQUIRED: Any = object()
Words = dict[str, Dialect | None]  # names of keys or activations, each with its fork if only one Darknet has it
# The value that turns a refused key off, where it is not 0.
_OFF = {"yolo_point": "center", "iou_thresh_kind": "iou", "time_steps": "1", "embedding_layer": ""}


class Key(NamedTuple):
    read: Callable[[str], Any]
    default: Any
    fork: Dialect | None
    name: str | None


def key(
    read: Callable[[str], Any], default: Any = REQUIRED, *, fork: Dialect | None = None, name: str | None = None
) -> Any:
    """Declare a key, named as its field unless `name` is given.

    A default may be a function, which is given the keys declared above this one, and `dialect`. `fork` is set if only
    one Darknet has the key.
    """
    return field(metadata={"key": Key(read, default, fork, name)})


def names(words: str, fork: Dialect | None = None) -> Words:
    return dict.fromkeys(words.split(), fork)


@dataclass_transform(frozen_default=True, kw_only_default=True)
def spec(cls: type[T]) -> type[T]:
    """A frozen dataclass. It inherits its methods from Spec: generating them for every class would slow each start."""
    return dataclass(init=False, kw_only=True, eq=False, repr=False)(cls)


@spec
class Spec:
    # Keys that Darknet reads and that change nothing here.
    passive_keys: ClassVar[Words] = {}
    # Keys that would change the result and are not implemented.
    refused_keys: ClassVar[Words] = {}
    refusal = "changes what [{section}] computes, and is not supported. Remove it only if training did not use it."
    # The spec of the same section's training keys.
    training_spec: ClassVar[type["Spec"] | None] = None

    section: Section = field(compare=False)
    dialect: Dialect

    def __init__(self, **values: Any) -> None:
        vars(self).update(values)

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spec) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.settings().items())})"

    @cached_property
    def _identity(self) -> tuple[Any, ...]:
        """What it means, as opposed to where and how it was written."""
        return type(self), *(getattr(self, entry.name) for entry in fields(self) if entry.compare)

    @classmethod
    def read(cls, section: Section, dialect: Dialect, **context: Any) -> Self:
        for name, option in section.options.items():
            if name in cls.refused_keys and option.value.removesuffix(".0") != _OFF.get(name, "0"):
                refusal = cls.refusal.format(section=section.name)
                raise DarknetError(f"{section.place(name)}: {name}={quoted(option.value)} {refusal}")
        values = SimpleNamespace(dialect=dialect)
        for name, (attribute, declaration) in cls._declared_keys().items():
            setattr(values, attribute, _value(section, name, declaration, values))
        return cls(section=section, **vars(values), **context)

    @classmethod
    @cache
    def _declared_keys(cls) -> dict[str, tuple[str, Key]]:
        """Key name → (field name, declaration)."""
        declared = [(entry.name, entry.metadata["key"]) for entry in fields(cls) if "key" in entry.metadata]
        return {declaration.name or name: (name, declaration) for name, declaration in declared}

    @classmethod
    @cache
    def known_keys(cls) -> Words:
        declared = {name: declaration.fork for name, (_, declaration) in cls._declared_keys().items()}
        for_training = cls.training_spec.known_keys() if cls.training_spec else {}
        return for_training | cls.refused_keys | cls.passive_keys | declared

    def settings(self) -> dict[str, Any]:
        """Every declared key with its value, defaults included."""
        return {name: getattr(self, attribute) for name, (attribute, _) in self._declared_keys().items()}

    def fork_features(self) -> Iterator[tuple[Dialect, str]]:
        """What this section uses that only one Darknet has."""
        known = self.known_keys()
        for name, option in self.section.options.items():
            if fork := known.get(name):
                yield fork, f"{name}= on line {option.line}"

    @classmethod
    def unknown_keys(cls, section: Section) -> Iterator[str]:
        """A warning for each."""
        known = cls.known_keys()
        for name in section.options:
            if name not in known:
                yield (
                    f"{section.place(name)}: [{section.name}] has no key {quoted(name)}, "
                    f"so it is ignored, as in Darknet.{did_you_mean(name, known)}"
                )


def _value(section: Section, name: str, declaration: Key, above: SimpleNamespace) -> Any:
    if name in section.options:
        text = section.options[name].value
        first, comma, _ = text.partition(",")
        if declaration.read is real and comma and "." in first:  # so it is not a decimal comma
            warn(f"{section.place(name)}: {name} takes one number. As in Darknet, the first counts: {quoted(first)}.")
            text = first.strip()
        try:
            return declaration.read(text)
        except ValueError as error:
            raise DarknetError(f"{section.place(name)}: {name} cannot be {quoted(text)}. {error}") from None
    if declaration.default is REQUIRED:
        raise DarknetError(f"{section.place()}: [{section.name}] has no {name}. Add a line {name}=... to it.")
    return declaration.default(above) if callable(declaration.default) else declaration.default
