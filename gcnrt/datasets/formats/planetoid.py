"""Planetoid folders (Cora, Citeseer, Pubmed): seven Python 2 pickles and a list of test nodes."""

from itertools import chain
from pathlib import Path

import numpy as np
import torch

from .. import arrays
from ..dataset import Dataset
from ..errors import DatasetError, blaming
from ..limits import check_count, check_memory
from ..options import Options
from .pickles import read_pickle

PARTS = ("allx", "ally", "tx", "ty", "y", "graph", "test.index")
VALIDATION_NODES = 500  # by convention, those that follow the training nodes


def read(graph_file: Path, options: Options) -> Dataset:
    """The data set that ``ind.NAME.graph`` belongs to."""
    path = {part: graph_file.with_suffix("." + part) for part in PARTS}
    if missing := [p.name for p in path.values() if not p.is_file()]:
        raise DatasetError(f"{graph_file.parent} lacks {', '.join(missing)}. A Planetoid folder needs all its files.")
    known_x, known_y, test_x, test_y, train_y = (_matrix(path[part]) for part in PARTS[:5])
    with blaming(path["test.index"], "a list of node numbers"):
        test = np.array(path["test.index"].read_text("utf-8-sig").split(), np.int64)

    with blaming(graph_file.parent, "a Planetoid folder"):
        known = len(known_x)
        num_nodes = check_count(max(known, int(test.max(initial=-1)) + 1), "nodes", path["test.index"])
        check_memory(4 * num_nodes * known_x.shape[1], f"the features of {num_nodes:,} nodes", path["test.index"])
        test_mask = arrays.mask(test, num_nodes, "the test nodes", path["test.index"])
        x, y = np.zeros((num_nodes, known_x.shape[1]), np.float32), np.zeros(num_nodes, np.int64)
        x[:known], y[:known] = known_x, arrays.with_rows(known_y, known, "the labels", path["ally"]).argmax(1)
        x[test] = arrays.with_rows(test_x, len(test), "the features", path["tx"])
        y[test] = arrays.with_rows(test_y, len(test), "the labels", path["ty"]).argmax(1)

    notes = ["Read as a Planetoid folder, with its standard split."]
    if gaps := num_nodes - known - len(test):
        notes.append(f"{gaps} nodes are in no feature file; as in PyG they have zero features, class 0 and no split.")
    node, train = torch.arange(num_nodes), len(train_y)
    return Dataset(
        name=graph_file.stem.removeprefix("ind."),
        edge_index=_edges(graph_file, num_nodes, notes),
        num_nodes=num_nodes,
        x=torch.from_numpy(x),
        y=torch.from_numpy(y),
        train_mask=node < train,
        val_mask=(node >= train) & (node < min(train + VALIDATION_NODES, known)),
        test_mask=test_mask,
        notes=notes,
    )


def _edges(path: Path, num_nodes: int, notes: list[str]) -> torch.Tensor:
    """The neighbour lists as PyG gives them: sorted by target, without repeats or self-loops."""
    with blaming(path, "neighbour lists"):
        neighbours = read_pickle(path)
        sources = np.repeat(list(neighbours), [len(row) for row in neighbours.values()])
        listed = np.stack([sources, np.array(list(chain.from_iterable(neighbours.values())))])
    sources, targets = arrays.indices(listed, num_nodes, "the neighbour lists", path)
    keys = np.unique((targets * num_nodes + sources)[sources != targets])
    if dropped := len(sources) - len(keys):
        notes.append(f"{dropped:,} repeated edges and self-loops were left out, as in PyG.")
    return torch.from_numpy(np.stack([keys % num_nodes, keys // num_nodes]))


def _matrix(path: Path) -> np.ndarray:
    with blaming(path, "a pickled matrix"):
        stored = read_pickle(path).build()
        if stored.ndim != 2:
            raise DatasetError(f"{path} must hold a matrix, but the shape is {list(stored.shape)}.")
        return arrays.dense(stored, path)
