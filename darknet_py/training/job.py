"""A config, with the small files that it names already read. Making one does not wait for torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ..cfg.graph import Graph
from ..data.datafile import DataFile, read_data_file
from ..io.outputs import local_path
from .checkpoints import Backup
from .config import TrainConfig


@dataclass(frozen=True)
class Job:
    config: TrainConfig
    graph: Graph
    data: DataFile
    backup: Backup

    @classmethod
    def read(cls, config: TrainConfig) -> Self:
        graph, data = config.read_graph(), read_data_file(config.data, config.only_classes)
        folder = local_path(config.backup) if config.backup else data.backup_folder()
        return cls(config, graph, data, Backup(Path(folder), graph))
