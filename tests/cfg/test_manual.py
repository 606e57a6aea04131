"""The table in docs/cfg.md. `python -m tests.cfg.test_manual` prints it as it should be."""

from darknet_py.cfg.layers.base import ACTIVATIONS, Layer
from darknet_py.cfg.net import Net
from darknet_py.cfg.sections import LAYER_SPECS, UNSUPPORTED_SECTIONS

from ..support import ROOT


def columns(spec):
    training = spec.training_spec
    refused = [*(f"`{key}`" for key in spec.refused_keys), *(f"`{key}`†" for key in training.refused_keys)]
    supported = (spec._declared_keys(), training._declared_keys(), spec.passive_keys | training.passive_keys)
    return [*([f"`{key}`" for key in keys] for keys in supported), refused]


def sections(names):
    return " ".join(f"`[{name}]`" for name in names)


def table():
    common, nothing = columns(Layer), [[]] * 4
    rows = [(sections(Net.section_names), columns(Net), nothing), ("Any layer", common, nothing)]
    rows += [(sections(spec.section_names), columns(spec), common) for spec in LAYER_SPECS]
    lines = ["| Section | Supported | Supported in training | Ignored | Refused |", "|---|---|---|---|---|"]
    for title, cells, inherited in rows:
        own = [" ".join(key for key in keys if key not in known) for keys, known in zip(cells, inherited, strict=True)]
        lines.append(f"| {title} | {' | '.join(own)} |")
    return "\n".join([*lines, f"| {sections(UNSUPPORTED_SECTIONS)} |  |  |  | The whole section |"])


def test_the_manual_has_every_section_key_and_activation():
    manual = (ROOT / "docs/cfg.md").read_text(encoding="utf-8")
    assert table() in manual
    assert all(f"`{name}`" in manual for name in ACTIVATIONS)


if __name__ == "__main__":
    print(table())
