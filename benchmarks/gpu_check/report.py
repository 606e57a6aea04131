"""The report: one Markdown file with the machine, every figure, and the details."""

import os
import platform
import statistics
from importlib.util import find_spec
from typing import NamedTuple

_LOG_LINES = 400


class Machine(NamedTuple):
    description: str
    gpu_bytes: int


def machine():
    import torch
    import triton

    text = f"Python {platform.python_version()}, torch {torch.__version__}, Triton {triton.__version__}"
    if not torch.cuda.is_available():
        return Machine(f"A rehearsal on the CPU, whose figures mean nothing. {text}", 0)
    card, frontend = torch.cuda.get_device_properties(0), "with" if find_spec("cudnn") else "without"
    text += f", cuDNN {torch.backends.cudnn.version()} {frontend} its frontend"
    return Machine(f"{card.name} (sm_{card.major}{card.minor}), {text}", card.total_memory)


def alone(net, batch, kind):
    """The name of a figure that is compared across steps."""
    return f"{net}, the network alone, batch {batch}: {kind}, ms"


def render(machine, outcomes, seconds):
    steps = [f"| {each.step} | {each.seconds:.0f} | {_cell(each.failure) or 'done'} |" for each in outcomes]
    details = [(record["title"], record["text"]) for each in outcomes for record in each.records if "title" in record]
    logs = [(f"Log of {each.step}", _ending(each.log)) for each in outcomes if each.log and _is_telling(each)]
    parts = [
        "# GPU check",
        f"{machine.description}, {os.cpu_count()} cores. It took {seconds:.0f} s.",
        "The targets are for an H100 or H200.",
        figures_table(outcomes),
        "## Steps",
        "\n".join(["| Step | Its turn, s | Outcome |", "|---|---|---|", *steps]),
        *(f"## {title}\n\n````\n{text}\n````" for title, text in [*logs, *details]),
    ]
    return "\n\n".join(parts) + "\n"


def figures_table(outcomes):
    figures = [record for each in outcomes for record in each.records if "figure" in record]
    rows = [_row(**record) for record in [*figures, *_against_compile(figures)]]
    return "\n".join(["| Figure | Measured | Target |", "|---|---|---|", *rows])


def _against_compile(figures):
    values, ratios = {record["figure"]: record["value"] for record in figures}, []
    for name, fused in values.items():
        if name.endswith(": fused, ms") and (compiled := values.get(name.replace("fused, ms", "torch.compile, ms"))):
            ratios.append(compiled / fused)
            yield {
                "figure": name.replace("fused, ms", "speed-up over torch.compile"),
                "value": ratios[-1],
                "at_least": 1,
            }
    if ratios:
        name = f"The network alone: speed-up over torch.compile, geometric mean of {len(ratios)}"
        yield {"figure": name, "value": statistics.geometric_mean(ratios), "at_least": 1.4}


def _row(figure, value, at_most=None, at_least=None):
    target = ""
    if at_most is not None:
        target = f"≤ {at_most:,}: {'met' if value <= at_most else '**missed**'}"
    if at_least is not None:
        target = f"≥ {at_least:,}: {'met' if value >= at_least else '**missed**'}"
    shown = _cell(value) if isinstance(value, str) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"| {figure} | {shown} | {target} |"


def _is_telling(outcome):
    return outcome.failure or outcome.step.part == "tests" or "Warning" in outcome.log


def _cell(text):
    return text.replace("|", "\\|")


def _ending(log):
    return "\n".join(log.splitlines()[-_LOG_LINES:])
