"""Graphs from users' files, from public sources, and generated. See ``docs/datasets.md``."""

from .catalog import NAMED_GRAPHS, PAPER_GRAPHS, NamedGraph
from .dataset import Dataset
from .encodings import Encoding
from .errors import DatasetError
from .loading import is_local, load
from .options import Options
from .synthetic import generated

__all__ = [
    "NAMED_GRAPHS",
    "PAPER_GRAPHS",
    "Dataset",
    "DatasetError",
    "Encoding",
    "NamedGraph",
    "Options",
    "generated",
    "is_local",
    "load",
]
