"""Finds all the errors in a cfg, where other commands stop at the first, and what would let it train badly.

To read on, it puts the default in place of a bad value, and a layer that does nothing in place of a bad layer. The
shapes after such a guess may be wrong, so errors that could be due to it are not reported.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from ..cfg.dialect_choice import DialectChoice, choose_dialect
from ..cfg.dialects import PJREDDIE, Dialect
from ..cfg.graph import Graph, place_layer, read_graph, size_advice
from ..cfg.layers.base import IMAGE, Layer, Shape, SizeError
from ..cfg.layers.convolution import Convolutional
from ..cfg.layers.heads import AnchoredHead, Head, MaskedHead
from ..cfg.net import Net, Training, schedule_problems
from ..cfg.sections import spec_for
from ..cfg.spec import Spec
from ..cfg.syntax import Option, Section, read_sections
from ..cfg.trainable import augmentation_problems, layer_problems
from ..errors import DarknetError, OnError
from ..training.schedule import Sizes
from .findings import Findings

S = TypeVar("S", bound=Spec)
_USUAL_INPUT = {"width": "416", "height": "416", "channels": "3"}
_SCHEDULE_KEYS = ("batch", "subdivisions", "max_batches", "steps", "scales")


@dataclass(frozen=True)
class ParsedCfg:
    graph: Graph  # with defaults for the bad values, and a pass-through for each bad layer
    is_sound: bool  # its layers are the cfg's
    guessed: frozenset[tuple[int, str]]  # the section's line and the key of each bad value
    stand_ins: tuple[str, ...]  # how a message about a pass-through starts

    def is_guessed(self, spec: Spec, key: str) -> bool:
        return (spec.section.line, key) in self.guessed


def check_cfg(
    path: str, weights: str | None, dialect: str | None, findings: Findings, on_untrainable: OnError
) -> ParsedCfg | None:
    graph, reading, refusals = None, None, list[DarknetError]()
    with findings.attempt():
        sections = read_sections(path, findings.error)
        with findings.attempt(refusals.append):
            graph = read_graph(path, dialect=dialect)
        if sections[0].name in Net.section_names and len(sections) > 1:
            graph = graph or _Reader(PJREDDIE, Findings(), lambda _: None).read(sections).graph
            chosen, evidence, reason = _dialect_of(graph, weights, dialect)
            reading = _Reader(chosen, findings, on_untrainable).read(sections)
            reading = replace(reading, graph=replace(reading.graph, dialect_evidence=evidence, dialect_reason=reason))
    is_explained = reading and not reading.is_sound and findings.counts["error"]
    if refusals and not is_explained:  # whatever stops the other commands must be reported
        findings.error(refusals[0])
        return reading and replace(reading, is_sound=False)
    return reading


def read_past_errors(spec: type[S], section: Section, dialect: Dialect, on_error: OnError, **context: Any) -> S:
    """Each key that an error points at is reported and left out. Raises if an error points at none."""
    while True:
        try:
            return spec.read(section, dialect, **context)
        except DarknetError as error:
            key = _key_at_fault(section, error)
            if key is None:
                raise
            on_error(error)
            section = _without(section, key)


def _key_at_fault(section: Section, error: DarknetError) -> str | None:
    return next((key for key in section.options if str(error).startswith(f"{section.place(key)}: ")), None)


def _without(section: Section, key: str) -> Section:
    return replace(section, options={name: option for name, option in section.options.items() if name != key})


def _may_shape(layer: Layer, key: str) -> bool:
    """Words, fractions, anchors and training keys change no shape."""
    return key != "anchors" and not isinstance(layer.settings().get(key, ""), str | float)


def _dialect_of(graph: Graph, weights: str | None, asked: str | None) -> DialectChoice:
    with suppress(DarknetError):  # bad weights are reported in their turn
        return choose_dialect(graph.net, graph.layers, weights, asked)
    return choose_dialect(graph.net, graph.layers, None, asked)


class _Reader:
    """After a guess, the channels are in doubt until a layer sets its own. Widths and heights stay in doubt."""

    def __init__(self, dialect: Dialect, findings: Findings, on_untrainable: OnError) -> None:
        self._dialect, self._findings, self._on_untrainable = dialect, findings, on_untrainable
        self._shapes: dict[int, Shape] = {}
        self._layers: list[Layer] = []
        self._floats = 0
        self._guessed: set[tuple[int, str]] = set()
        self._stand_ins: list[str] = []
        self._is_sound = True
        self._sizes_in_doubt = False
        self._channels_in_doubt: set[int] = set()
        self._size_error: SizeError | None = None
        self._buildable: list[Section] = []  # but for the input's size

    def read(self, sections: list[Section]) -> ParsedCfg:
        net = self._net(sections[0])
        self._shapes[IMAGE] = Shape(net.channels, net.height, net.width)
        self._buildable.append(net.section)
        for index, section in enumerate(sections[1:]):
            self._layers.append(self._layer(section, index))
        if self._size_error:
            self._findings.error(f"{self._size_error} {size_advice(self._buildable)}")
        return ParsedCfg(
            Graph(net, tuple(self._layers)),
            self._is_sound,
            frozenset(self._guessed),
            tuple(self._stand_ins),
        )

    def _net(self, section: Section) -> Net:
        """Each key of the input is required, so a bad one gets a stand-in before the next can be seen."""
        for key, usual in _USUAL_INPUT.items():
            others = {name: Option(value, 0, False) for name, value in _USUAL_INPUT.items() if name != key}
            alone = {name: option for name, option in section.options.items() if name == key}
            try:
                Net.read(replace(section, options=others | alone), self._dialect)
            except DarknetError as error:
                self._findings.error(error)
                self._doubt(IMAGE)
                section = section.with_keys(**{key: usual})
        return self._spec(Net, section)

    def _layer(self, section: Section, index: int) -> Layer:
        try:
            layer = self._spec(spec_for(section), section, **self._context(index))
        except DarknetError as error:
            if not self._has_guesses(section):  # or it only misses a key that was left out
                self._findings.error(error)
            self._doubt(index)
            return self._pass_through(section, index)
        is_guessed = any(_may_shape(layer, key) for key in section.options if (section.line, key) in self._guessed)
        try:
            place_layer(layer, self._shapes, self._floats)
        except DarknetError as error:
            return self._misfit(layer, error, is_guessed)
        self._floats += layer.weight_floats
        self._buildable.append(layer.section)
        if is_guessed:
            self._doubt(index)
        elif self._inherits_doubt(layer) and not layer.arrays:
            self._channels_in_doubt.add(index)
        for oddity in () if self._has_guesses(section) else layer.oddities():
            self._findings.warning(oddity)
        return layer

    def _misfit(self, layer: Layer, error: DarknetError, is_guessed: bool) -> Layer:
        """A size error waits until the end, as its advice needs the whole net."""
        if not isinstance(error, SizeError):
            if not (is_guessed or self._inherits_doubt(layer)):
                self._findings.error(error)
        elif not (is_guessed or self._sizes_in_doubt):
            self._size_error = error
        stand_in = self._pass_through(layer.section, layer.index)
        if isinstance(error, SizeError):
            self._buildable[-1] = layer.section
        if isinstance(layer, Head):  # nothing is worked out from its shape, and its classes are needed
            return layer
        self._doubt(layer.index)
        return stand_in

    def _spec(self, spec: type[S], section: Section, **context: Any) -> S:
        for oddity in spec.unknown_keys(section):
            self._findings.warning(oddity)

        def on_training_error(error: DarknetError) -> None:
            key = _key_at_fault(section, error)
            if key in training.refused_keys:
                self._on_untrainable(error)
            else:
                self._guessed.add((section.line, key or ""))
                self._findings.error(error)

        def on_error(error: DarknetError) -> None:
            self._guessed.add((section.line, _key_at_fault(section, error) or ""))
            self._is_sound = False
            self._findings.error(error)

        training = spec.training_spec or Spec
        first = read_past_errors(spec, section, self._dialect, on_error, **context)
        rest = read_past_errors(training, first.section, self._dialect, on_training_error)
        return replace(first, section=rest.section)

    def _has_guesses(self, section: Section) -> bool:
        return any((section.line, key) in self._guessed for key in section.options)

    def _inherits_doubt(self, layer: Layer) -> bool:
        with suppress(DarknetError):  # a bad reference is the layer's own error
            return not self._channels_in_doubt.isdisjoint(layer.sources)
        return False

    def _doubt(self, index: int) -> None:
        self._is_sound, self._sizes_in_doubt = False, True
        self._channels_in_doubt.add(index)

    def _pass_through(self, section: Section, index: int) -> Layer:
        plain = Section(section.path, section.line, "maxpool")  # of size 1
        self._is_sound = False
        self._stand_ins.append(f"{section.place()}: layer {index} [{plain.name}]")
        self._shapes[index] = self._shapes[index - 1]
        self._buildable.append(plain)
        return spec_for(plain).read(plain, self._dialect, **self._context(index))

    def _context(self, index: int) -> dict[str, Any]:
        return {"index": index, "shapes": self._shapes, "layers_so_far": self._layers}


def check_training(reading: ParsedCfg, findings: Findings, on_untrainable: OnError) -> None:
    graph = reading.graph
    guessed = [key for key in _SCHEDULE_KEYS if reading.is_guessed(graph.net, key)]
    for problem in schedule_problems(graph.training, not graph.heads):
        if not any(key in str(problem).removeprefix(graph.path) for key in guessed):
            on_untrainable(problem)
    for advice in (*_schedule_advice(graph.training), *_head_advice(graph)):
        findings.warning(advice)
    if graph.heads or reading.is_sound:
        with findings.attempt(on_untrainable):
            for problem in (*augmentation_problems(graph), *layer_problems(graph)):
                if not str(problem).startswith(reading.stand_ins):
                    on_untrainable(problem)
    if reading.is_sound:
        with findings.attempt(on_untrainable):
            Sizes(graph, 0)


def _schedule_advice(options: Training) -> Iterator[DarknetError]:
    total = options.max_batches
    if options.images > 1 and options.images != options.batch:
        yield options.problem(
            f"subdivisions={options.subdivisions} does not divide batch={options.batch}, so each update has only "
            f"{options.images} images. Choose a divisor.",
            "subdivisions",
        )
    if total and options.burn_in >= total:
        yield options.problem(
            f"burn_in={options.burn_in} is not under max_batches={total}, so the rate never warms up. Lower it.",
            "burn_in",
        )
    if options.steps and options.policy == "constant":
        yield options.problem("steps are not used without policy=steps. Add that line.", "steps")
    if options.policy != "steps":
        return
    if total and (late := [step for step in options.steps if step >= total]):
        yield options.problem(
            f"training ends at max_batches={total}, before step {late[0]} can lower the rate. "
            f"The usual steps are {total * 8 // 10},{total * 9 // 10}.",
            "steps",
        )
    if list(options.steps) != sorted(options.steps):
        yield options.problem("a step waits for those before it. Put the steps in rising order.", "steps")


def _head_advice(graph: Graph) -> Iterator[DarknetError]:
    heads = [head for head in graph.heads if isinstance(head, AnchoredHead)]
    for head in heads:
        feeder = graph.layers[head.index - 1]
        usual = "logistic" if getattr(head, "new_coords", False) else "linear"
        if isinstance(feeder, Convolutional) and feeder.activation != usual:
            yield feeder.problem(
                f"activation={feeder.activation} limits what the head can predict. Write {usual} to train it.",
                "activation",
            )
        if isinstance(head, MaskedHead) and head.mask and head.anchors and heads[0].anchors not in ((), head.anchors):
            yield head.problem(
                f"its anchors are not those at {heads[0].section.place('anchors')}, so a box may be given to several "
                "heads or to none. Write the same in each.",
                "anchors",
            )
