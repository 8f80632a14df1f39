"""TUDataset folders: a collection of graphs in ``NAME_A.txt`` and the files beside it, with ids from 1."""

from pathlib import Path

import numpy as np
import torch

from .. import arrays
from ..dataset import Dataset
from ..encodings import Encoding
from ..errors import DatasetError
from ..limits import MAX_COUNT, check_memory
from ..options import Options
from .number_files import read_integers, read_reals

_LABELS = "node_labels"


def read(edge_file: Path, options: Options) -> Dataset:
    """Features are the node attributes followed by the one-hot node labels. Edge labels become edge types."""
    name, _, suffix = edge_file.name.rpartition("_A")
    notes = ["Read as a TUDataset folder."]

    def file(part: str) -> Path:
        return edge_file.with_name(f"{name}_{part}{suffix}")

    def optional(part: str, rows: int) -> np.ndarray | None:
        if not file(part).is_file():
            return None
        if part.endswith("labels"):
            values = read_integers(file(part), options, notes)
        else:
            values = read_reals(file(part), options, notes, dtype=np.float64)
        return arrays.with_rows(values, rows, "the file", file(part))

    graph_of = read_integers(file("graph_indicator"), options, notes, width=1, within=range(1, MAX_COUNT))[:, 0] - 1
    num_nodes = len(graph_of)
    if (jumps := np.flatnonzero(~np.isin(np.diff(graph_of, prepend=-1), (0, 1)))).size:
        raise DatasetError(
            f"{file('graph_indicator')}, row {jumps[0] + 1}: graph {graph_of[jumps[0]] + 1} is out of order. "
            "Nodes must be listed graph by graph, from graph 1."
        )
    edges = read_integers(edge_file, options, notes, width=2, within=range(1, num_nodes + 1)).T - 1
    if (across := np.flatnonzero(graph_of[edges[0]] != graph_of[edges[1]])).size:
        raise DatasetError(
            f"{edge_file}, row {across[0] + 1}: the edge joins two graphs. Do the files belong together?"
        )

    data = Dataset(name, arrays.tensor(edges, np.int64), num_nodes, node_ids=np.arange(1, num_nodes + 1), notes=notes)
    data.graph_ptr = torch.from_numpy(arrays.pointers(np.bincount(graph_of), num_nodes, "the graphs", edge_file))
    if (attributes := optional("node_attributes", num_nodes)) is not None:
        x, data.feature_centres = arrays.features(attributes, "the attributes", file("node_attributes"), options, notes)
        attributes = x.numpy()
    data.x, data.encodings = _features(attributes, optional("node_labels", num_nodes), file("node_labels"), options)
    if (attributes := optional("edge_attributes", data.num_edges)) is not None:
        data.edge_attr = arrays.tensor(attributes, np.float32)
    if (labels := optional("edge_labels", data.num_edges)) is not None:
        kinds, types = np.unique(labels, axis=0, return_inverse=True)
        data.edge_type = torch.from_numpy(types.ravel())
        data.edge_type_names = [",".join(map(str, kind)) for kind in kinds]
    if (targets := optional("graph_attributes", data.num_graphs)) is not None:
        data.y = arrays.tensor(targets, np.float32).squeeze(1)
        if file("graph_labels").is_file():
            notes.append(f"The targets are the graph attributes, as in PyG. Not read: {file('graph_labels').name}.")
    elif (labels := optional("graph_labels", data.num_graphs)) is not None and labels.shape[1] == 1:
        classes, y = np.unique(labels[:, 0], return_inverse=True)
        data.y, data.class_names = torch.from_numpy(y), [str(known) for known in classes]
    elif labels is not None:
        data.y = arrays.tensor(labels, np.float32)
    return data


def _features(
    attributes: np.ndarray | None, labels: np.ndarray | None, where: Path, options: Options
) -> tuple[torch.Tensor | None, list[Encoding] | None]:
    """Each column of labels is one-hot from its least value to its largest, here or in the earlier `encodings`."""
    if labels is None:
        return None if attributes is None else arrays.tensor(attributes, np.float32), None
    ranges = [range(int(column.min()), int(column.max()) + 1) for column in labels.T]
    earlier = [each.categories for each in options.encodings or () if each.name == _LABELS]
    if len(earlier) == len(ranges):
        ranges = [range(int(known[0]), int(known[-1]) + 1) for known in earlier]
    first, widths = 0 if attributes is None else attributes.shape[1], list(map(len, ranges))
    check_memory(4 * len(labels) * (first + sum(widths)), f"{sum(widths):,} one-hot columns", where)
    places = labels - [each.start for each in ranges]
    if (unknown := np.argwhere((places < 0) | (places >= widths))).size:
        row, column = unknown[0]
        raise DatasetError(
            f"{where}, row {row + 1}: the label is {labels[row, column]}, but the model knows only "
            f"{ranges[column][0]} to {ranges[column][-1]}. Leave that graph out, or train again."
        )
    x = np.zeros((len(labels), first + sum(widths)), np.float32)
    if attributes is not None:
        x[:, :first] = attributes
    np.put_along_axis(x, places + np.cumsum([first, *widths[:-1]]), 1, axis=1)
    categories = [Encoding(_LABELS, "category", tuple(map(str, each))) for each in ranges]
    return torch.from_numpy(x), [Encoding("node_attributes", "number")] * first + categories
