"""Reddit and PPI, in the forms in which the DGL project publishes them."""

import json
from pathlib import Path

import numpy as np
import torch

from .. import arrays
from ..dataset import MASKS, Dataset
from ..errors import blaming
from ..options import Options
from .adjacency import from_entries
from .numpy_files import read_npy, read_npz, sparse_matrix


def read_reddit(graph_file: Path, options: Options) -> Dataset:
    """``reddit_graph.npz``, with ``reddit_data.npz`` beside it."""
    matrix = sparse_matrix(read_npz(graph_file, []), graph_file).tocoo()
    data = from_entries(graph_file, matrix.row, matrix.col, None, matrix.shape)
    data.name, data.notes = "Reddit", ["Read as Reddit, with its standard split."]
    node_file = graph_file.with_name("reddit_data.npz")
    with blaming(node_file, "Reddit's features, labels and split"):
        stored = read_npz(node_file, data.notes)
        x, y, part = (
            arrays.with_rows(stored[k], data.num_nodes, k, node_file) for k in ("feature", "label", "node_types")
        )
    data.x, data.y = arrays.finite(x, "the features", node_file), arrays.labels(y, node_file)
    for code, name in enumerate(MASKS, 1):
        setattr(data, name, torch.from_numpy(part == code))
    return data


def read_ppi(train_file: Path, options: Options) -> Dataset:
    """``train_graph.json`` and the files beside it. The three splits' graphs become one collection."""
    edges, xs, ys, sizes, counts = [], [], [], [], [0]
    for part in "train", "valid", "test":
        links_file = train_file.with_name(f"{part}_graph.json")
        x, y, graph_of = (read_npy(train_file.with_name(f"{part}_{k}.npy")) for k in ("feats", "labels", "graph_id"))
        with blaming(links_file, "a graph in node-link JSON"):
            links = [(link["source"], link["target"]) for link in json.loads(links_file.read_bytes())["links"]]
            pairs = arrays.indices(np.array(links).reshape(-1, 2).T, len(x), "the links", links_file)
        edges.append(pairs[:, pairs[0] != pairs[1]] + sum(counts))
        xs.append(arrays.finite(x, "the features", links_file))
        ys.append(arrays.finite(arrays.with_rows(y, len(x), "the labels", links_file), "the labels", links_file))
        sizes.append(np.unique(graph_of, return_counts=True)[1])
        counts.append(len(x))
    notes = ["Read as PPI: each node has many yes/no labels. Self-loops were left out, as in PyG."]
    data = Dataset("PPI", torch.from_numpy(np.concatenate(edges, axis=1)), sum(counts), notes=notes)
    data.x, data.y = torch.cat(xs), torch.cat(ys)
    data.graph_ptr = torch.from_numpy(arrays.pointers(np.concatenate(sizes), data.num_nodes, "the graphs", train_file))
    part_of = torch.repeat_interleave(torch.tensor(counts[1:]))
    for code, name in enumerate(MASKS):
        setattr(data, name, part_of == code)
    return data
