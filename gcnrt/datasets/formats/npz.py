"""Graphs in NumPy files: GNNAdvisor's, SciPy's, packed CSR, and plain ``edge_index`` arrays."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .. import arrays
from ..dataset import Dataset
from ..edits import ends_of, note_if_listed_once, separate_ends
from ..errors import DatasetError, blaming, show
from ..limits import check_count
from ..options import Options
from .adjacency import as_two_kinds, from_entries
from .numpy_files import read_npy, read_npz, sparse_matrix

Stored = dict[str, np.ndarray]  # each reader takes out what it uses
# What the heterophilous benchmark, and others, call the same arrays.
_SYNONYMS = {
    "edge_index": ("edges",),
    "x": ("node_features", "features"),
    "y": ("node_labels", "labels", "label", "target"),
    **{f"{part}_mask": (f"{part}_masks",) for part in ("train", "val", "test")},
}


def read(path: Path, options: Options) -> Dataset:
    notes: list[str] = []
    stored = read_npz(path, notes)
    is_listed_once = "edges" in stored and "edge_index" not in stored
    if is_listed_once and stored["edges"].shape == (2, 2):  # a row is an edge
        stored["edges"] = stored["edges"].T
    for name, others in _SYNONYMS.items():
        if name not in stored and (other := next((other for other in others if other in stored), None)):
            stored[name] = stored.pop(other)
    kinds = (
        ("packed CSR", {"degree", "index_step"}, _packed),
        ("GNNAdvisor's .npz", {"src_li", "dst_li"}, _listed),
        ("an .npz with a list of edges", {"edge_index"}, _listed),
        ("a SciPy sparse matrix", {"format", "shape", "data"}, _sparse),
        ("a CSR matrix with attributes", {"adj_indptr", "adj_indices", "adj_data", "adj_shape"}, _sparse),
    )
    for kind, names, reader in kinds:
        if names <= stored.keys():
            with blaming(path, kind):
                data = reader(stored, path, options)
                _add_extras(data, stored, path, options)
            if is_listed_once:
                note_if_listed_once(data, options)
            unused = [f"Not used: the arrays {show(', '.join(stored), 200)}."] if stored else []
            data.notes = [f"Read as {kind}.", *data.notes, *notes, *unused]
            return data
    raise DatasetError(
        f"{path} has the arrays {show(', '.join(stored), 200)}, which are not a graph. {' '.join(notes)}".rstrip()
        + " Save 'edge_index', or 'src_li' and 'dst_li', or use scipy.sparse.save_npz."
    )


def read_array(path: Path, options: Options) -> Dataset:
    """An ``.npy`` file: edges of shape ``[2, E]`` or ``[E, 2]``, or a square adjacency matrix."""
    array = read_npy(path)
    is_square = array.ndim == 2 and len(array) == array.shape[1] > 2
    if is_square or (array.ndim == 2 and options.format == "matrix"):
        array = arrays.finite(array, "the entries", path).numpy()
        rows, columns = np.nonzero(array)
        return as_two_kinds(from_entries(path, rows, columns, array[rows, columns], array.shape), options)
    data = _listed({"edge_index": array}, path, options)
    data.notes.insert(0, "Read as an array of edges.")
    return data


def _packed(stored: Stored, path: Path, options: Options) -> Dataset:
    """CSR by target: `degree` counts each node's sources, which are the running sum of `index_step`."""
    degree, steps = stored.pop("degree"), arrays.integers(stored.pop("index_step"), "index_step", path)
    arrays.pointers(degree, len(steps), "degree", path)
    edges = np.empty((2, len(steps)), np.int64)
    arrays.indices(np.cumsum(steps, out=edges[0]), len(degree), "the running sum of index_step", path)
    edges[1] = np.repeat(np.arange(len(degree), dtype=np.int32), degree)
    return Dataset(path.name, torch.from_numpy(edges), len(degree))


def _listed(stored: Stored, path: Path, options: Options) -> Dataset:
    if "edge_index" in stored:
        edges = stored.pop("edge_index")
    else:
        sources = stored.pop("src_li")
        edges = np.stack([sources, arrays.with_rows(stored.pop("dst_li"), len(sources), "dst_li", path)])
    if edges.ndim != 2 or 2 not in edges.shape:
        raise DatasetError(f"{path}: edges must have the shape [2, E] or [E, 2], not {list(edges.shape)}.")
    edges = arrays.integers(edges if len(edges) == 2 else edges.T, "the edges", path)
    if "num_nodes" in stored:
        num_nodes = int(arrays.integers(stored.pop("num_nodes"), "num_nodes", path).item())
    else:
        num_nodes = len(stored["x"]) if "x" in stored else int(edges.max(initial=-1)) + 1
    arrays.indices(edges, check_count(num_nodes, "nodes", path), "the edges", path)
    data = Dataset(path.name, arrays.tensor(edges, np.int64), num_nodes)
    if options.bipartite and stored.keys().isdisjoint({"x", "y", "node_type"}):
        separate_ends(data, ends_of(data))
    return data


def _sparse(stored: Stored, path: Path, options: Options) -> Dataset:
    prefix = "" if "format" in stored else "adj_"
    matrix = _take_matrix(stored, path, prefix).tocoo()
    return as_two_kinds(from_entries(path, matrix.row, matrix.col, matrix.data, matrix.shape), options)


def _take_matrix(stored: Stored, path: Path, prefix: str) -> Any:
    matrix = sparse_matrix(stored, path, prefix)
    for part in "format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets", "_is_array":
        stored.pop(prefix + part, None)
    return matrix


def _add_extras(data: Dataset, stored: Stored, path: Path, options: Options) -> None:
    def take(name: str, rows: int) -> np.ndarray:
        return arrays.with_rows(stored.pop(name), rows, name, path)

    for prefix in "x_", "attr_":
        if prefix + "indptr" in stored:
            matrix = arrays.with_rows(_take_matrix(stored, path, prefix), data.num_nodes, "the features", path)
            stored["x"] = arrays.dense(matrix, path)
    if "x" in stored:
        x = take("x", data.num_nodes).reshape(data.num_nodes, -1)
        data.x, data.feature_centres = arrays.features(x, "x", path, options, data.notes)
    if "edge_weight" in stored:
        data.edge_weight = arrays.finite(
            take("edge_weight", data.num_edges).reshape(data.num_edges), "edge_weight", path
        )
    if "edge_attr" in stored:
        features = take("edge_attr", data.num_edges)
        data.edge_attr = arrays.finite(
            features.reshape(len(features), math.prod(features.shape[1:])), "edge_attr", path
        )
    for name, rows in ("edge_type", data.num_edges), ("node_type", data.num_nodes):
        if name in stored:
            setattr(data, name, arrays.tensor(arrays.indices(take(name, rows), 2**31, name, path), np.int64))
    if "graph_ptr" in stored:
        sizes = np.diff(arrays.indices(stored.pop("graph_ptr"), data.num_nodes + 1, "graph_ptr", path))
        data.graph_ptr = torch.from_numpy(arrays.pointers(sizes, data.num_nodes, "the steps of graph_ptr", path))

    labelled = data.num_nodes
    if "y" in stored:
        if data.graph_ptr is not None and stored["y"].shape[:1] == (data.num_graphs,):
            labelled = data.num_graphs
        data.y = arrays.labels(take("y", labelled), path)
        if data.labels_graphs and not data.y.is_floating_point():  # TUDataset's classes may be -1 and 1, or 1 and 2
            classes, data.y = data.y.unique(return_inverse=True)
            data.class_names = [str(known) for known in classes.tolist()]
    for part in "train", "val", "test":
        if f"{part}_idx" in stored:
            setattr(data, f"{part}_mask", arrays.mask(stored.pop(f"{part}_idx"), labelled, f"{part}_idx", path))
        elif f"{part}_mask" in stored:
            if (masks := stored[f"{part}_mask"]).ndim == 2:  # several splits, as rows or as columns
                masks = masks if masks.shape[1] == labelled else masks.T
                stored[f"{part}_mask"] = masks[0]
                data.notes.append(f"{part}_mask is the first of the file's {len(masks):,}.")
            setattr(data, f"{part}_mask", arrays.tensor(take(f"{part}_mask", labelled), bool))
