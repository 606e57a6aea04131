"""What a faster back end must offer, so that it can be built beside the work and swapped in. No torch.

upgrade.py decides when to build, and proof.py is what the child process does.
"""

from abc import ABC, abstractmethod
from pathlib import Path

from .base import StagedBackend
from .model import Model


class NotWorthwhile(Exception):
    """The back end would be no faster here. That is remembered, and nobody is warned."""


class Builder(ABC):
    """Makes one kind of back end for a model. It is pickled for the child process, so it holds only the model."""

    name: str
    tolerance: float  # for its outputs against torch's, as a share of the largest value
    # True if loading it is quicker than importing torch. A cached one is then used from the first image, and a model
    # that has been run before is built even for a short job, so that later runs gain.
    starts_sooner = False

    def __init__(self, model: Model) -> None:
        self.model = model

    @property
    def seconds_before_build(self) -> float:
        """How much work the first back end does before a build starts: about a fifth of what the build takes."""
        return 0.1 + 1e-8 * self.model.graph.weight_floats

    def import_libraries(self) -> None:  # noqa: B027 (most need nothing)
        """Whatever part of `load` can be done before the cache's entry is found."""

    @abstractmethod
    def is_available(self) -> bool:
        """Whether its libraries are installed, and it suits the model. This must be quick."""

    @abstractmethod
    def fingerprint(self) -> object:
        """What the result depends on besides the model, such as the libraries and the chip. Its repr is hashed."""

    @abstractmethod
    def build(self, folder: Path) -> None:
        """Compile and tune, and write the results into the folder. This runs in the child process."""

    @abstractmethod
    def load(self, folder: Path) -> StagedBackend:
        """The back end, from what `build` wrote. The child tries it first. The folder may be removed afterwards."""
