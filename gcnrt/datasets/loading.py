"""From a name or a path to a data set."""

import os
from pathlib import Path

from .dataset import Dataset
from .errors import DatasetError
from .formats import planetoid
from .synthetic import generated


def load(name_or_path: str | os.PathLike[str], *, seed: int = 0) -> Dataset:
    """Read a Planetoid folder, or make the graph called "generated"."""
    if name_or_path == "generated":
        return generated(seed)
    for graph_file in Path(name_or_path).glob("**/ind.*.graph"):
        return planetoid.read(graph_file)
    raise DatasetError(f"{name_or_path} is not a Planetoid folder.")
