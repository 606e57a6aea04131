"""Darknet's `detector test`: find objects in an image, or in each path on stdin.

The latest image is saved with its boxes, as predictions.jpg.
"""

import argparse
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from ...errors import counted, printable, warn
from .forks import choose_fork
from .loading import add_detection_flags, add_model, head_lines, load_with_flags

if TYPE_CHECKING:
    from ...results.detections import Detections
    from .prompt import Answer, Prompt

EXAMPLE = "obj.data obj.cfg obj.weights -dont_show -ext_output -out result.json < list.txt"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add = parser.add_argument
    add("image", nargs="?", metavar="IMAGE", help="default: paths from stdin")
    add_detection_flags(parser)
    add("-out", "--out", metavar="NAME", help="AlexeyAB: a JSON file of results. pjreddie: save NAME.jpg")
    add("-save_labels", "--save_labels", action="store_true", help="write a label file for images that have none")
    add("--overwrite-labels", action="store_true", help="with -save_labels, replace existing labels too")


def run(arguments: argparse.Namespace) -> int:
    from ...io.outputs import OutputNames
    from ...results.formats import json_frame, json_results, shown, text_lines
    from .labelling import save_labels
    from .prompt import Prompt

    fork, graph = choose_fork(arguments)
    prompt = Prompt(load_with_flags(arguments, fork, graph), arguments.image)
    is_json = arguments.out and (fork.out_is_json or Path(arguments.out).suffix.lower() in (".json", ".jsonl"))
    already_labelled: list[str] = []

    def tell(answer: "Answer[Detections]") -> None:
        found, timing = shown(answer.result), fork.predicted_line(printable(answer.path), answer.seconds)
        print("\n".join([*head_lines(fork, graph), timing, *text_lines(found, arguments.ext_output)]))
        if add_json:
            add_json(json_frame(answer.number, answer.path, found))
        if arguments.save_labels and not save_labels(answer.path, answer.result, arguments.overwrite_labels):
            already_labelled.append(answer.path)

    with ExitStack() as stack:
        inputs = OutputNames([arguments.data, arguments.cfg, arguments.weights, arguments.image or ""])
        add_json = stack.enter_context(json_results(inputs.for_results(Path(arguments.out)))) if is_json else None
        is_interrupted = answer_all(prompt, tell, "predictions" if is_json or not arguments.out else arguments.out)
    if already_labelled:
        warn(
            f"-save_labels kept the existing labels of {counted(len(already_labelled), 'image')}, such as "
            f"{already_labelled[0]}. To replace them, add --overwrite-labels."
        )
    if is_interrupted:
        raise KeyboardInterrupt
    return prompt.finish()


def answer_all(prompt: "Prompt[Detections]", tell: Callable[["Answer[Detections]"], None], drawing: str) -> bool:
    """Returns whether Ctrl-C ended it, which is how a person leaves the prompt, and so must lose no results."""
    from ...results.formats import shown
    from ..detecting import save_drawing, stopping_on_sigterm

    def draw(answers: Iterable["Answer[Detections]"]) -> None:
        for answer in answers:
            save_drawing(shown(answer.result), answer.pixels, prompt.drawing_path(drawing))

    latest = []
    try:
        with stopping_on_sigterm():
            for answer in prompt:
                tell(answer)
                if prompt.is_list:  # nobody waits for the ones in between
                    latest = [answer]
                else:
                    draw([answer])
    except KeyboardInterrupt:
        return True
    draw(latest)
    return False
