"""Darknet's own command lines. Each is a module like the other commands, and leaves the work to the same code."""

from ...errors import DarknetError, did_you_mean, quoted

# The module of each command, under cli/.
GROUPS = {
    "detector": {
        action: f"darknet.{action}" for action in ("test", "demo", "train", "map", "valid", "recall", "calc_anchors")
    },
    "classifier": {"predict": "darknet.predict", "train": "darknet.train", "valid": "accuracy"},
    "yolo": {"test": "darknet.yolo"},
    "partial": {"": "darknet.partial"},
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
