"""Compare every layer's output with the real Darknet's.

Needs a CPU build of libdarknet from the model's fork. Debian's and Ubuntu's `darknet` package is pjreddie's.
"""

import argparse
import tempfile
from pathlib import Path

from ..cfg.graph import Graph, read_graph
from ..errors import DarknetError
from ..utils.files import StrPath
from .common import add_graph_options, report

EXAMPLE = "cfgs/yolov3-tiny.cfg weights/yolov3-tiny.weights --image weights/dog.jpg"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cfg", metavar="CFG")
    parser.add_argument("weights", nargs="?", metavar="WEIGHTS", help="default: seeded random weights")
    parser.add_argument("--image", metavar="FILE", help="the input (default: seeded noise)")
    parser.add_argument("--library", metavar="FILE", help="libdarknet.so (default: the installed package's)")
    add_graph_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from ..parity.oracle import find_library, library_variable

    graph = read_graph(
        arguments.cfg, arguments.weights, dialect=arguments.dialect, size=arguments.size, cpu_parity=True
    )
    report(graph.dialect_line)
    library = arguments.library or find_library(graph.dialect.name)
    if not library:
        raise DarknetError(
            f"{graph.path}: verifying it needs a CPU build of {graph.dialect.name}'s libdarknet.so. Give its path with "
            f"--library or {library_variable(graph.dialect.name)}. For pjreddie's, `apt install darknet` is enough."
        )
    return _print_table(graph, _errors(graph, library, arguments.weights, arguments.image))


def _errors(graph: Graph, library: StrPath, weights: StrPath | None, image_path: str | None) -> list[list[float]]:
    """For each layer, the plain network's error and, where it has that result, the tuned path's."""
    from ..io.images import to_pixels
    from ..ops.resize import to_batch
    from ..parity.compare import our_outputs, relative_error
    from ..parity.oracle import ask_darknet
    from ..parity.seeded import seeded_image, seeded_network
    from ..weights import read_weights

    if image_path:
        batch, _ = to_batch([to_pixels(image_path, graph.input.channels)], graph)
        image = batch[0].numpy()
    else:
        image = seeded_image(graph)
    with tempfile.TemporaryDirectory() as folder:
        if weights is None:
            weights = Path(folder, "seeded.weights")
            seeded_network(graph, image=image).save_weights(weights)
        outputs = our_outputs(graph, read_weights(weights, graph), image)
        answer = ask_darknet(library, graph, weights, image)
    return [
        [relative_error(path[index], theirs) for path in outputs if index in path]
        for index, theirs in enumerate(answer.layers)
    ]


def _print_table(graph: Graph, errors: list[list[float]]) -> int:
    from ..parity.compare import LAYER_TOLERANCE, known_darknet_bug

    row = "{:>5}  {:13}  {:>13}  {:>8}  {:>8}  {}"
    print(row.format("layer", "type", "output WxHxC", "plain", "tuned", "").rstrip())
    differing = [layer for layer in graph.layers if max(errors[layer.index]) > LAYER_TOLERANCE]
    for layer in graph.layers:
        plain, tuned, *_ = *(f"{error:.1e}" for error in errors[layer.index]), "-"
        verdict = "DIFFERS" if layer in differing else "ok"
        print(row.format(layer.index, layer.kind, str(layer.shape), plain, tuned, verdict))
    if not differing:
        print(f"All {len(errors)} layers match Darknet: the largest relative error is {max(map(max, errors)):.1e}.")
        return 0
    bug = known_darknet_bug(differing[0])
    cause = f" That may be Darknet's fault: {bug}." if bug else ""
    raise differing[0].problem(f"this is the first of {len(differing)} layers that differ from Darknet.{cause}")
