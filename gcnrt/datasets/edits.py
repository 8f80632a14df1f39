"""Changes to a data set's edges, which keep whatever belongs to each edge beside it."""

import numpy as np
import torch

from .dataset import Dataset
from .errors import show
from .limits import check_count
from .options import Options

PER_EDGE = ("edge_weight", "edge_type", "edge_attr", "edge_split")


def ids_of(data: Dataset) -> np.ndarray:
    return np.arange(data.num_nodes) if data.node_ids is None else data.node_ids


def ends_of(data: Dataset) -> np.ndarray:
    """bool ``[2, N]``: whether each node is a source, and whether it is a target."""
    ends = np.zeros((2, data.num_nodes), bool)
    for present, nodes in zip(ends, data.edge_index.numpy(), strict=True):
        present[nodes] = True
    return ends


def separate_ends(data: Dataset, ends: np.ndarray, names: list[str] | None = None) -> None:
    """Make the nodes that `ends` marks as sources type 0, and those it marks as targets type 1. One may be both."""
    ids, counts = ids_of(data), ends.sum(1)
    data.num_nodes = check_count(int(counts.sum()), "nodes", data.name)
    for nodes, present, first in zip(data.edge_index.numpy(), ends, (0, counts[0]), strict=True):
        nodes[:] = (np.cumsum(present) - 1 + first).astype(np.int32)[nodes]
    data.node_ids, data.node_type_names = np.concatenate([ids[present] for present in ends]), names
    data.node_type = torch.from_numpy(np.repeat([0, 1], counts))
    one, other = (f"of {show(name)}" for name in names) if names else ("sources", "targets")
    data.notes.append(
        f"There are two kinds of node, with ids of their own: {counts[0]:,} {one} (type 0) and {counts[1]:,} {other} "
        "(type 1). bipartite=False makes them one kind."
    )


def is_symmetric(data: Dataset) -> bool:
    return not _lacks_reverse(data).any()


def note_if_listed_once(data: Dataset, options: Options) -> None:
    """For the formats in which an undirected graph often has each edge once."""
    if options.undirected is None and not is_symmetric(data):
        data.notes.append("Edges are as listed. If each stands for both directions, undirected=True adds the reverses.")


def _lacks_reverse(data: Dataset) -> np.ndarray:
    """For each edge. A self-loop is its own reverse."""
    sources, targets = data.edge_index.numpy()
    if (sources >= targets).all() or (sources <= targets).all():  # one triangle: nothing to look up
        return sources != targets
    forward, backward = sources * data.num_nodes + targets, targets * data.num_nodes + sources
    if data.edge_type is not None:  # only an edge of the same type is a reverse
        pairs = np.unique(np.stack([forward, backward]), return_inverse=True)[1].reshape(2, -1)
        forward, backward = pairs * (int(data.edge_type.max()) + 1) + data.edge_type.numpy()
    forward.sort()
    order = np.argsort(backward)  # searching in order stays in the cache
    wanted = backward[order]
    lacking = np.empty(len(order), bool)
    lacking[order] = forward.take(np.searchsorted(forward, wanted), mode="clip") != wanted
    return lacking


def add_reverses(data: Dataset, weight_sign: float = 1.0) -> None:
    """Append the reverse of each edge that has none."""
    chosen = torch.from_numpy(np.flatnonzero(_lacks_reverse(data)))
    data.edge_index = torch.cat([data.edge_index, data.edge_index[:, chosen].flip(0)], dim=1)
    for name in PER_EDGE:
        if (values := getattr(data, name)) is not None:
            mirrored = values[chosen] * weight_sign if name == "edge_weight" else values[chosen]
            setattr(data, name, torch.cat([values, mirrored]))
    if len(chosen):
        data.notes.append(f"The graph is undirected, so {len(chosen):,} reverse edges were added.")
