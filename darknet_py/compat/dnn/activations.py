"""OpenCV applies `activation=` in any section, even in [maxpool] or [route], where Darknet ignores it."""

from dataclasses import replace

from ...cfg.layers.base import Activated
from ...cfg.layers.heads import Head
from ...cfg.sections import spec_for
from ...cfg.syntax import Section
from ...cfg.values import integer, list_of
from ...errors import DarknetError

_REFERENCES = ("layers", "from", "share_index")  # the keys that hold layer numbers


def with_activation_sections(sections: list[Section]) -> list[Section]:
    """The same net, with each such key moved to an [activation] section of its own."""
    layers: list[Section] = []
    numbers: list[int] = []  # for each of the cfg's layers, the number of the one that now gives its output
    for section in sections[1:]:
        if len(layers) > len(numbers):
            section = _renumbered(section, numbers)
        options = dict(section.options)
        if "activation" in options and not issubclass(spec_for(section), Activated | Head):
            activation = options.pop("activation")
            layers.append(replace(section, options=options))
            if activation.value != "linear":
                layers.append(Section(section.path, activation.line, "activation", {"activation": activation}))
        else:
            layers.append(section)
        numbers.append(len(layers) - 1)
    return [sections[0], *layers]


def _renumbered(section: Section, numbers: list[int]) -> Section:
    options = dict(section.options)
    for key in options.keys() & _REFERENCES:
        try:
            moved = [numbers[number] for number in list_of(integer)(options[key].value)]
        except (ValueError, IndexError):
            raise DarknetError(f"{section.place(key)}: {key} must name earlier layers. Check its numbers.") from None
        options[key] = options[key]._replace(value=",".join(map(str, moved)))
    return replace(section, options=options)
