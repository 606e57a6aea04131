"""Finding the template that a new project starts from, and weights to start its training."""

import os
import sysconfig
import warnings
from itertools import takewhile
from pathlib import Path

from ..cfg.graph import Graph, read_graph
from ..errors import DarknetError, did_you_mean
from ..zoo.catalog import ZOO

_SHIPPED_CFGS = (Path(__file__).parents[2] / "cfgs", Path(sysconfig.get_path("data"), "share", "darknet_py"))
_BACKBONE_LAYERS = 8  # a net that starts with this many of another's layers with weights was made from it


def find_template(name: str) -> Path:
    """A path, or an official model: one that is shipped, or else from where `pull` puts it, fetched if need be."""
    if os.path.isfile(name):
        return Path(name)
    models = [model for model, files in ZOO.items() if ".cfg" in files]
    if name not in models:
        choices = f"Give a cfg's path, or one of {', '.join(models)}.{did_you_mean(name, models)}"
        raise DarknetError(f"{name}: there is no such cfg. {choices}")
    if shipped := next(filter(Path.is_file, (folder / f"{name}.cfg" for folder in _SHIPPED_CFGS)), None):
        return shipped
    pulled = Path("weights", f"{name}.cfg")
    if not pulled.exists():
        from ..zoo.download import download

        download(ZOO[name][".cfg"], pulled)
    return pulled


def starting_weights(template: Graph) -> tuple[Path, str | None] | None:
    """Trained weights that fit the template, and the model to `pull` if they are not at hand yet."""
    cfg = Path(template.path)
    if cfg.with_suffix(".weights").is_file():
        return cfg.with_suffix(".weights"), None
    model = cfg.stem if cfg.stem in ZOO else _official_relative(template) or cfg.stem
    weights = Path("weights", f"{model}.weights")
    return (weights, None) if weights.is_file() else (weights, model) if model in ZOO else None


def _official_relative(template: Graph) -> str | None:
    """The shipped model that shares the most first layers, as yolov4-tiny does with yolov4-tiny-3l."""

    def shared_layers(cfg: Path) -> int:
        with warnings.catch_warnings(action="ignore"):
            pairs = zip(template.layers, read_graph(cfg).layers, strict=False)
        same = takewhile(lambda pair: pair[0].kind == pair[1].kind and pair[0].arrays == pair[1].arrays, pairs)
        return sum(bool(layer.arrays) for layer, _ in same)

    shared = {
        cfg.stem: shared_layers(cfg) for folder in _SHIPPED_CFGS for cfg in folder.glob("*.cfg") if cfg.stem in ZOO
    }
    return max((model for model in shared if shared[model] >= _BACKBONE_LAYERS), key=shared.__getitem__, default=None)
