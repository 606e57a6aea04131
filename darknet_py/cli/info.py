"""Print a cfg's layers with their shapes, parameters and FLOPs."""

import argparse
import json
from typing import Any

from ..cfg.graph import Graph, read_graph
from .common import add_graph_options, report

EXAMPLE = "cfgs/yolov4-tiny.cfg"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cfg", metavar="CFG")
    parser.add_argument("--weights", metavar="FILE", help="let this file's header help to choose the dialect")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    add_graph_options(parser)


def run(arguments: argparse.Namespace) -> int:
    graph = read_graph(arguments.cfg, arguments.weights, dialect=arguments.dialect, size=arguments.size)
    report(graph.dialect_line)
    print(json.dumps(_description(graph), indent=1) if arguments.json else _table(graph))
    return 0


def _description(graph: Graph) -> dict[str, Any]:
    return {
        "dialect": graph.dialect.name,
        "input": graph.input,
        "letterbox": graph.letterbox,
        "weight_floats": graph.weight_floats,
        "parameters": graph.parameters,
        "flops": graph.flops,
        "net": {name: option.value for name, option in graph.net.section.options.items()},
        "layers": [
            {
                "index": layer.index,
                "type": layer.kind,
                "line": layer.section.line,
                "sources": layer.sources,
                "shape": layer.shape,
                "weight_floats": layer.weight_floats,
                "parameters": layer.parameters,
                "flops": layer.flops,
                "settings": layer.settings(),
            }
            for layer in graph.layers
        ],
    }


def _table(graph: Graph) -> str:
    width = max(len(layer.summary) for layer in graph.layers)
    row = f"{{:>5}}  {{:13}}  {{:{width}}}  {{:>13}}  {{:>12}}  {{:>8}}"
    lines = [row.format("layer", "type", "", "output WxHxC", "parameters", "GFLOPs")]
    lines.append(row.format("", "input", "", str(graph.input), "", ""))
    for layer in graph.layers:
        costs = (f"{layer.parameters:,}", f"{layer.flops / 1e9:.3f}") if layer.arrays else ("", "")
        lines.append(row.format(layer.index, layer.kind, layer.summary, str(layer.shape), *costs))
    lines.append(
        f"{len(graph.layers)} layers, {graph.parameters:,} parameters, {graph.flops / 1e9:.3f} GFLOPs. "
        f"The weights file holds {graph.weight_floats:,} floats ({4 * graph.weight_floats / 1e6:.1f} MB)."
    )
    return "\n".join(line.rstrip() for line in lines)
