"""Loads the graphs of the suite.

The real ones are other people's data, which benchmarks/README.md describes. They are read from $GCNRT_DATA_DIR.
"""

import os
from collections import defaultdict
from pathlib import Path

import stand_ins
import torch
from torch import Tensor

from gcnrt import datasets

# (input features, classes): the published graph's, or else those of one like it.
WIDTHS = defaultdict(
    lambda: (96, 22),
    {"cora": (1433, 7), "citeseer": (3703, 6), "pubmed": (500, 3), "PROTEINS_full": (29, 2), "DD": (89, 2)}
    | {
        "molhiv-H": (66, 2),
        "artist": (100, 12),
        "BlogCatalog3": (128, 39),
        "reddit~": (602, 41),
        "products~": (100, 47),
    },
)


def load(name: str, device: str = "cpu") -> datasets.Dataset:
    """A stand-in, or a file or folder of that name in any format, or else whatever gcnrt.datasets.load takes."""
    if name in stand_ins.STAND_INS:
        return datasets.Dataset(name, *stand_ins.generate(name, device), stand_in=True)
    found = sorted(Path(os.environ.get("GCNRT_DATA_DIR", ".")).glob(f"{Path(name).name}*"))
    return datasets.load(next((each for each in found if each.stem == name), name), device=device)


def csr(name: str, device: str) -> tuple[Tensor, Tensor]:
    """(indptr, indices) in int32. Row v lists the nodes that v gathers from, in the file's order."""
    data = load(name, device)
    source, target = data.edge_index
    degree = torch.bincount(target, minlength=data.num_nodes)
    return torch.cat([degree.new_zeros(1), degree.cumsum(0)]).int(), source[target.argsort(stable=True)].int()


def edge_index(name: str, device: str) -> tuple[Tensor, int]:
    """(the edges in a shuffled order, the number of nodes)"""
    data = load(name, device)
    order = torch.randperm(data.num_edges, generator=torch.Generator(device).manual_seed(0), device=device)
    return data.edge_index[:, order], data.num_nodes


def molecules(size: int, count: int, device: str) -> list[tuple[Tensor, Tensor]]:
    """The `edge_index` and `batch` of the first batches of molhiv-H. Edges are sorted by source, as in PyG."""
    data = load("molhiv-H", device)
    batches = [data.select(slice(first, first + size)) for first in range(0, size * count, size)]
    return [(each.edge_index.flip(0), each.batch) for each in batches]
