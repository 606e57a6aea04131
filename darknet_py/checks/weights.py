"""Whether a weights file fits a cfg."""

import numpy as np

from ..cfg.header import read_header
from ..weights import read_starting_weights, read_valid_weights, require_valid
from ..weights.format import WeightsFile
from .cfg import Reading
from .findings import Findings


def check_weights(path: str, reading: Reading | None, for_training: bool, findings: Findings) -> None:
    with findings.attempt():
        header, _ = read_header(path)
        if reading is None:
            return
        graph, options = reading.graph, reading.graph.training
        fits = WeightsFile.open(path, graph).fits(graph)
        if not (fits or reading.is_sound):
            findings.warning(f"{path}: it does not fit {graph.path} as that stands. Mend the cfg, and check again.")
        elif fits or not for_training:
            read_valid_weights(path, graph)
        else:
            weights, loaded = read_starting_weights(path, graph, np.random.default_rng(0))
            require_valid(path, graph, weights)
            findings.warning(f"{path}: it will do only to start training from ({loaded}).")
        if fits and for_training and header.seen >= options.max_batches * options.images > 0:
            findings.warning(f"{path}: it has been trained past max_batches={options.max_batches}. Train with -clear.")
