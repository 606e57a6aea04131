"""Darknet's own command lines. Each is a module like the other commands, and leaves the work to the same code."""

from types import ModuleType

from ...errors import DarknetError, did_you_mean, quoted
from .. import accuracy
from . import calc_anchors, demo, map, partial, predict, recall, test, train, valid, yolo

GROUPS: dict[str, dict[str, ModuleType]] = {
    "detector": {
        "test": test,
        "demo": demo,
        "train": train,
        "map": map,
        "valid": valid,
        "recall": recall,
        "calc_anchors": calc_anchors,
    },
    "classifier": {"predict": predict, "train": train, "valid": accuracy},
    "yolo": {"test": yolo},
    "partial": {"": partial},
}
COMMANDS = {
    f"{group} {action}".rstrip(): module for group, actions in GROUPS.items() for action, module in actions.items()
}


def full_name(group: str, words: list[str]) -> str | None:
    """The command that starts with `group`, whose second word is taken out of `words`. None asks for the list."""
    if group in COMMANDS:
        return group
    actions = GROUPS[group]
    spellings = {spelling: action for action in actions for spelling in (action, action.replace("_", ""))}
    if word := next((word for word in words if word in spellings), None):
        words.remove(word)
        return f"{group} {spellings[word]}"
    if given := next((word for word in words if word.isidentifier()), None):
        raise DarknetError(
            f"{quoted(f'{group} {given}')} is not supported. After `{group}`, write one of: {', '.join(actions)}."
            f"{did_you_mean(given, actions)}"
        )
    if set(words) - {"-h", "--help"}:
        raise DarknetError(f"After `{group}`, write one of: {', '.join(actions)}.")
    return None
