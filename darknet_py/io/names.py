"""Class names: from the user, from beside the model, or the usual ones."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..errors import DarknetError, warn
from ..utils.files import StrPath, read_entries, read_lines

MAX_MEGABYTES = 16

# In Darknet's spelling.
_COCO = """person, bicycle, car, motorbike, aeroplane, bus, train, truck, boat, traffic light, fire hydrant, stop sign,
    parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe, backpack, umbrella,
    handbag, tie, suitcase, frisbee, skis, snowboard, sports ball, kite, baseball bat, baseball glove, skateboard,
    surfboard, tennis racket, bottle, wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich, orange,
    broccoli, carrot, hot dog, pizza, donut, cake, chair, sofa, pottedplant, bed, diningtable, toilet, tvmonitor,
    laptop, mouse, remote, keyboard, cell phone, microwave, oven, toaster, sink, refrigerator, book, clock, vase,
    scissors, teddy bear, hair drier, toothbrush"""
_VOC = """aeroplane, bicycle, bird, boat, bottle, bus, car, cat, chair, cow, diningtable, dog, horse, motorbike, person,
    pottedplant, sheep, sofa, train, tvmonitor"""
USUAL_NAMES = {title: tuple(map(str.strip, text.split(","))) for title, text in (("COCO", _COCO), ("VOC", _VOC))}


def choose_names(
    given: StrPath | Sequence[str] | None, classes: int, cfg: StrPath, weights: StrPath, is_classifier: bool = False
) -> tuple[tuple[str, ...], str]:
    """The names, and where they are from."""
    source = given if given is not None else _file_beside(classes, Path(cfg), Path(weights))
    if source is None:
        for title, usual in USUAL_NAMES.items():
            if len(usual) == classes and not is_classifier:
                return usual, f"{title}, assumed from the {classes} classes"
        return tuple(map(str, range(classes))), "numbers, as no .names file beside the model fits"
    if isinstance(source, str | os.PathLike):
        names, origin = read_names(source), str(source)
    else:
        names, origin = tuple(map(str, source)), "the given list"
    needed = f"{classes} outputs" if is_classifier else f"classes={classes}"
    if is_classifier and len(names) > classes:  # ImageNet's lists go on to 21,842
        warn(f"{origin}: {len(names)} names, but {cfg} has {needed}. As in Darknet, the first ones count.")
        return names[:classes], origin
    if len(names) != classes:
        raise DarknetError(
            f"{origin}: {len(names)} names, but {cfg} has {needed}. Give one name a line for each class."
        )
    return names, origin


def read_names(path: StrPath) -> tuple[str, ...]:
    lines = _trimmed(read_entries(path, "names file", MAX_MEGABYTES))
    if "" in lines:
        warn(f"{path}:{lines.index('') + 1}: as in Darknet, a blank line counts as a class. It is named by its number.")
    return tuple(line or str(index) for index, line in enumerate(lines))


def _trimmed(lines: list[str]) -> list[str]:
    while lines and not lines[-1]:
        lines.pop()
    return lines


def _file_beside(classes: int, cfg: Path, weights: Path) -> Path | None:
    fitting: dict[Path, tuple[str, ...]] = {}
    for folder in dict.fromkeys((weights.parent, cfg.parent)):
        for path in sorted(folder.glob("*.[nN][aA][mM][eE][sS]")):
            is_ours = weights.stem.startswith(path.stem) or cfg.stem.startswith(path.stem)
            if path.with_suffix(".weights").exists() and not is_ours:  # it belongs to that model
                continue
            with suppress(DarknetError):  # nobody asked for this file
                lines = _trimmed(read_lines(path, "names file", MAX_MEGABYTES))
                if len(lines) == classes:
                    fitting[path] = tuple(lines)
            if path not in fitting and path.stem in (weights.stem, cfg.stem):
                warn(f"{path}: not used, as it does not have {classes} lines, one for each class of {cfg}.")
    namesakes = [path for path in fitting if path.stem in (weights.stem, cfg.stem)]
    if not namesakes and len(set(fitting.values())) > 1:
        raise DarknetError(f"{', '.join(map(str, fitting))}: each could name the classes. Choose one with --names.")
    return next(iter(namesakes or fitting), None)
