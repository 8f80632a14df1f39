"""Graphs from users' files, from public sources, and generated."""

from .dataset import Dataset
from .errors import DatasetError
from .loading import load
from .synthetic import generated

__all__ = ["Dataset", "DatasetError", "generated", "load"]
