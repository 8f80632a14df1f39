"""Whole models as people write them for PyG. None of them knows of gcnrt.

A model's `forward(data)` returns its loss. A job is a model with the batches that it trains on.
"""

from collections.abc import Callable
from typing import Any

from torch import nn

from zoo import geometry, links, molecules, nodes

Job = Callable[[float, bool], tuple[nn.Module, list[Any]]]  # Of the dropout, and whether it must suit a CPU.
JOBS: dict[str, Job] = nodes.JOBS | molecules.JOBS | geometry.JOBS | links.JOBS
