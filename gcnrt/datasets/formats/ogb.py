"""Open Graph Benchmark folders: CSV files in ``raw``, and lists of indices in ``split``."""

import re
from pathlib import Path

import numpy as np
import torch

from .. import arrays
from ..dataset import Dataset
from ..edits import PER_EDGE
from ..errors import DatasetError, listed, show
from ..limits import MAX_COUNT, check_count
from ..options import Options
from .number_files import holds_integers, read_integers, read_reals

# An undirected graph lists each edge once, and the folder does not say so: OGB's own code knows it by name.
_UNDIRECTED = re.compile(r"products|proteins|ppa|collab|ddi|ogbg.mol")
_DIRECTED = re.compile(r"arxiv|papers100m|citation|wikikg|code")


def read(count_file: Path, options: Options) -> Dataset:
    """The data set that ``num-node-list.csv`` belongs to."""
    raw = count_file.parent.resolve()
    root = raw.parent if raw.name == "raw" else raw
    notes = ["Read as an OGB folder."]

    def counts(name: str) -> np.ndarray:
        return read_integers(_csv(raw, name), options, notes, width=1, within=range(MAX_COUNT + 1))[:, 0]

    def optional(name: str, rows: int) -> np.ndarray | None:
        if not (path := _csv(raw, name)).is_file():
            return None
        values = read_reals(path, options, notes, allow_missing=name.endswith("label"))
        return arrays.with_rows(values, rows, "the file", path)

    node_counts = counts("num-node-list")
    edge_counts = arrays.with_rows(counts("num-edge-list"), len(node_counts), "num-edge-list", raw)
    num_nodes = check_count(int(node_counts.sum()), "nodes", count_file)
    edges = read_integers(_csv(raw, "edge"), options, notes, width=2, within=range(node_counts.max())).T
    arrays.pointers(edge_counts, edges.shape[1], "the counts", _csv(raw, "num-edge-list"))
    data = Dataset(root.name, arrays.tensor(edges, np.int64), num_nodes, notes=notes)
    if len(node_counts) > 1:
        _join_graphs(data, node_counts, edge_counts, _csv(raw, "edge"))

    for field, name, rows in ("x", "node-feat", num_nodes), ("edge_attr", "edge-feat", data.num_edges):
        if (values := optional(name, rows)) is not None:
            setattr(data, field, arrays.tensor(values, np.float32))
            data.integer_fields += (field,) * holds_integers(_csv(raw, name), values, options)
    if (weights := optional("edge_weight", data.num_edges)) is not None:
        data.edge_weight = arrays.tensor(weights[:, 0], np.float32)
    if (path := _csv(raw, "edge_reltype")).is_file():
        types = read_integers(path, options, notes, width=1, within=range(MAX_COUNT))
        data.edge_type = arrays.tensor(arrays.with_rows(types[:, 0], data.num_edges, "the file", path), np.int64)
    for name, rows in ("node-label", num_nodes), ("graph-label", data.num_graphs):
        if (values := optional(name, rows)) is not None:
            data.y = arrays.labels(values, raw)
    _add_split(data, root / "split", options)

    name = root.name.lower()
    guess = bool(_UNDIRECTED.search(name)) or (data.num_graphs > 1 and not _DIRECTED.search(name))
    if guess if options.undirected is None else options.undirected and guess:
        _follow_each_edge_with_its_reverse(data)
    elif options.undirected is None:
        notes.append("Edges are as listed. If the graph is one of OGB's undirected ones, pass undirected=True.")
    return data


def _csv(folder: Path, name: str) -> Path:
    plain = folder / f"{name}.csv"
    return plain if plain.is_file() else folder / f"{name}.csv.gz"


def _join_graphs(data: Dataset, node_counts: np.ndarray, edge_counts: np.ndarray, where: Path) -> None:
    """Each graph of a collection counts its nodes from 0."""
    edges = data.edge_index.numpy()
    if (outside := np.flatnonzero(edges.max(0) >= np.repeat(node_counts, edge_counts))).size:
        raise DatasetError(f"{where}, row {outside[0] + 1}: the edge leaves its graph. Do the files belong together?")
    starts = arrays.pointers(node_counts, data.num_nodes, "the counts", where)
    edges += np.repeat(starts[:-1], edge_counts)
    data.graph_ptr = torch.from_numpy(starts)


def _add_split(data: Dataset, splits: Path, options: Options) -> None:
    folder = next((path for path in sorted(splits.glob("*")) if _csv(path, "train").is_file()), None)
    if others := [show(path.name) for path in sorted(splits.glob("*")) if path != folder or data.y is None]:
        data.notes.append(f"Not read in {splits.name}: {listed(others)}.")
    if folder is None or data.y is None:
        return
    for field, name in ("train_mask", "train"), ("val_mask", "valid"), ("test_mask", "test"):
        chosen = read_integers(_csv(folder, name), options, data.notes, width=1, within=range(len(data.y)))
        setattr(data, field, arrays.mask(chosen, len(data.y), "the split", folder))
    data.notes.append(f"The split is {folder.name!r}.")


def _follow_each_edge_with_its_reverse(data: Dataset) -> None:
    """OGB's order, which keeps each graph's edges together, and its counts, which double self-loops too."""
    data.edge_index = torch.stack([data.edge_index, data.edge_index.flip(0)], dim=2).flatten(1)
    for name in PER_EDGE:
        if (values := getattr(data, name)) is not None:
            setattr(data, name, values.repeat_interleave(2, dim=0))
    data.notes.append("Each edge is followed by its reverse, as OGB gives it; undirected=False keeps them as listed.")
