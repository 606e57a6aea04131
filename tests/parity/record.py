"""Records Darknet's answers for the miniatures and the cases: python -m tests.parity.record DIALECT LIBRARY"""

import hashlib
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from darknet_py.cfg.graph import Graph, read_graph
from darknet_py.parity.oracle import Answer, ask_darknet
from darknet_py.parity.seeded import seeded_image

from ..support import write_model
from . import gradient_cases, head_cases
from .miniatures import COUNT, miniature

FOLDER = Path(__file__).with_name("recorded")
SAMPLES_PER_LAYER = 96
THRESHOLD = 0.3


class Case(NamedTuple):
    graph: Graph
    weights: Path
    image: np.ndarray

    @classmethod
    def make(cls, dialect, number, folder):
        cfg, weights = write_model(folder, miniature(dialect, number), number, dialect)
        graph = read_graph(cfg, dialect=dialect, cpu_parity=True)
        return cls(graph, weights, seeded_image(graph, number))

    def ask(self, library):
        return ask_darknet(library, self.graph, self.weights, self.image, THRESHOLD)

    def digest(self):
        inputs = Path(self.graph.path).read_bytes() + self.weights.read_bytes() + self.image.tobytes()
        return hashlib.sha256(inputs).hexdigest()[:16]


def sample(flat):
    """The same scattered values of any array of this size."""
    return flat[np.arange(SAMPLES_PER_LAYER) * 1_000_003 % flat.size]


def recorded(dialect, number, case):
    """Darknet's answer, with a sample of each layer."""
    with np.load(FOLDER / f"{dialect}.npz") as stored:
        assert stored[f"{number}.digest"] == case.digest(), "the miniature has changed: record it again"
        assert stored[f"{number}.sizes"].tolist() == [layer.shape.size for layer in case.graph.layers]
        return Answer(list(stored[f"{number}.layers"]), stored[f"{number}.detections"])


def recorded_deltas(dialect):
    with np.load(FOLDER / f"{dialect}.npz") as stored:
        return [stored[f"delta.{number}"] for number in range(head_cases.COUNT)]


def recorded_update(dialect, name):
    with np.load(FOLDER / f"{dialect}.npz") as stored:
        return gradient_cases.Update(*(stored[f"gradient.{name}.{part}"] for part in gradient_cases.Update._fields))


def main(dialect, library):
    arrays = {}
    for number in range(COUNT):
        with tempfile.TemporaryDirectory() as folder:
            case = Case.make(dialect, number, folder)
            answer = case.ask(library)
            arrays[f"{number}.digest"] = case.digest()
            arrays[f"{number}.sizes"] = [layer.size for layer in answer.layers]
            arrays[f"{number}.layers"] = [sample(layer) for layer in answer.layers]
            arrays[f"{number}.detections"] = answer.detections
    with tempfile.TemporaryDirectory() as folder:
        cases = [
            head_cases.HeadCase.make(dialect, number, Path(folder, str(number))) for number in range(head_cases.COUNT)
        ]
        arrays |= {f"delta.{number}": answer for number, answer in enumerate(head_cases.ask(library, cases))}
    with tempfile.TemporaryDirectory() as folder:
        for name, answer in gradient_cases.ask(library, dialect, Path(folder)).items():
            arrays |= {f"gradient.{name}.{part}": value for part, value in answer._asdict().items()}
    np.savez_compressed(FOLDER / f"{dialect}.npz", **arrays)


if __name__ == "__main__":
    main(*sys.argv[1:])
