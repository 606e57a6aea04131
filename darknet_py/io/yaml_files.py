"""The data.yaml with which Ultralytics and Roboflow describe a data set."""

from typing import Any

from ..errors import DarknetError
from ..utils.files import StrPath, read_text

YAML_SUFFIXES = (".yaml", ".yml")
MAX_MEGABYTES = 4
MAX_CLASSES = 1_000_000  # where no cfg says how many there are


def read_yaml(path: StrPath) -> dict[str, Any]:
    """Every value stays text: YAML's own rules would turn the classes `no` and `010` into False and 8."""
    import yaml

    text = read_text(path, "data.yaml", MAX_MEGABYTES).replace("\N{NO-BREAK SPACE}", " ")  # as copied from a web page
    try:
        content = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        line = f":{mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        problem = getattr(error, "problem", None) or "it cannot be parsed"
        raise DarknetError(f"{path}{line}: this is not valid YAML ({problem}). Correct it.") from None
    if not isinstance(content, dict):
        raise DarknetError(f"{path}: it has no `key: value` lines, so it is not a data.yaml. Check the path.")
    return content


def yaml_names(content: dict[str, Any], path: StrPath) -> list[str]:
    """`names` is a list, or maps numbers to names. A class without a name gets an empty one."""
    names, count = content.get("names") or {}, content.get("nc")
    if isinstance(names, dict) and all(map(_is_class_number, names)):
        by_number = {int(number): name for number, name in names.items()}
        length = max(by_number) + 1 if by_number else int(str(count)) if _is_class_number(count) else 0
        names = [by_number.get(number, "") for number in range(length)]
    if not (names and isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise DarknetError(f"{path}: it does not list the classes. Write a line such as `names: [cat, dog]`.")
    return [" ".join(name.split()) for name in names]


def _is_class_number(text: object) -> bool:
    return isinstance(text, str) and text.isdecimal() and float(text) < MAX_CLASSES
