"""readNet and readNetFromDarknet."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...cfg.graph import build_graph
from ...cfg.syntax import read_sections
from ...errors import DarknetError
from ...utils.files import StrPath
from ...weights import initial_weights, read_valid_weights
from .activations import with_activation_sections
from .net import Net

_EPSILONS = (1e-6, 0.0)  # OpenCV's batch norm, which is neither Darknet's


def readNetFromDarknet(
    cfgFile: Any = None, darknetModel: Any = None, *, bufferCfg: Any = None, bufferModel: Any = None
) -> Net:
    """Each is a path, or the file's bytes. Without the weights that it needs, a net can only name its layers."""
    with tempfile.TemporaryDirectory() as folder:
        cfg = _as_path(cfgFile if bufferCfg is None else bufferCfg, Path(folder, "bufferCfg"))
        weights = _as_path(darknetModel if bufferModel is None else bufferModel, Path(folder, "bufferModel"))
        if cfg is None:
            raise DarknetError("A Darknet model needs its .cfg file. Give both the cfg and the weights.")
        graph = build_graph(with_activation_sections(read_sections(cfg)), weights)
        dialect = replace(graph.dialect, epsilons=_EPSILONS, region_classfix=True, region_descends_tree=True)
        graph = replace(graph, net=replace(graph.net, dialect=dialect)).with_net_keys()
        if weights is not None:
            return Net(graph, read_valid_weights(weights, graph))
    return Net(graph, None if graph.weight_floats else initial_weights(graph, np.random.default_rng()))


def readNet(
    model: Any = "", config: Any = "", framework: Any = "", *, bufferModel: Any = None, bufferConfig: Any = None
) -> Net:
    """The weights and the cfg, as paths in either order; or "darknet", the weights' bytes and the cfg's."""
    if not isinstance(config, str | os.PathLike):
        framework, bufferModel, bufferConfig = model, config, framework if bufferConfig is None else bufferConfig
    elif bufferModel is not None:
        framework = framework or model
    suffixes = [Path(path).suffix.lower() for path in (model, config)] if bufferModel is None else ["", ""]
    if framework.lower() != "darknet" and (framework or not {".cfg", ".weights"} & set(suffixes)):
        raise DarknetError(
            f"{framework or model}: only Darknet's .cfg and .weights are read here. For other models, use cv2.dnn."
        )
    if bufferModel is not None:
        return readNetFromDarknet(bufferConfig, bufferModel)
    is_swapped = suffixes[0] == ".cfg" or suffixes[1] == ".weights"
    return readNetFromDarknet(model, config) if is_swapped else readNetFromDarknet(config, model)


def _as_path(source: Any, scratch: Path) -> StrPath | None:
    if source is None or isinstance(source, str | os.PathLike):
        return source or None
    scratch.write_bytes(bytes(source))
    return scratch if len(source) else None
