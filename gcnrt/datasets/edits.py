"""Changes to a data set's edges, which keep whatever belongs to each edge beside it."""

import numpy as np
import torch

from .dataset import Dataset

PER_EDGE = ("edge_weight", "edge_type", "edge_attr", "edge_split")


def add_reverses(data: Dataset, weight_sign: float = 1.0) -> None:
    """Append the reverse of each edge that has none. A self-loop is its own reverse."""
    sources, targets = data.edge_index.numpy()
    if (sources >= targets).all() or (sources <= targets).all():  # one triangle: nothing to look up
        lacking = sources != targets
    else:
        forward, backward = sources * data.num_nodes + targets, targets * data.num_nodes + sources
        if data.edge_type is not None:  # only an edge of the same type is a reverse
            pairs = np.unique(np.stack([forward, backward]), return_inverse=True)[1].reshape(2, -1)
            forward, backward = pairs * (int(data.edge_type.max()) + 1) + data.edge_type.numpy()
        forward.sort()
        order = np.argsort(backward)  # searching in order stays in the cache
        wanted = backward[order]
        lacking = np.empty(len(order), bool)
        lacking[order] = forward.take(np.searchsorted(forward, wanted), mode="clip") != wanted
    chosen = torch.from_numpy(np.flatnonzero(lacking))
    data.edge_index = torch.cat([data.edge_index, data.edge_index[:, chosen].flip(0)], dim=1)
    for name in PER_EDGE:
        if (values := getattr(data, name)) is not None:
            mirrored = values[chosen] * weight_sign if name == "edge_weight" else values[chosen]
            setattr(data, name, torch.cat([values, mirrored]))
    if len(chosen):
        data.notes.append(f"The graph is undirected, so {len(chosen):,} reverse edges were added.")
