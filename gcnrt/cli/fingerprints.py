"""Tells a task's data from other data of the same size, whatever the device and the number of ranks."""

import torch
from torch import Tensor

from gcnrt.cli.rows import Rows
from gcnrt.cli.task import Task


def fingerprints(task: Task, edge_index: Tensor, edge_values: Tensor | None, nodes: Rows) -> dict[str, int]:
    """A checksum of each thing that the model reads, by the name that a message gives it.

    Args:
        task: before its columns are scaled, which machines may round differently.
        edge_index: this rank's edges, by the ids of the whole graph. Their order does not count.
    """
    ids, split = nodes.numbers(len(task.y)), torch.zeros_like(task.y)
    for bit, members in enumerate((task.train_nodes, task.val_nodes, task.test_nodes)):
        split[members] += 1 << bit
    of_nodes = {"features": task.x, "labels": task.y, "split": split, "node types": task.node_type}
    found = {name: nodes.checksum(ids, values) for name, values in of_nodes.items() if values is not None}
    found["edges"] = nodes.checksum(edge_index.T)
    if edge_values is not None:
        kind = "features" if edge_values.dim() == 2 else "weights" if edge_values.is_floating_point() else "types"
        found[f"edge {kind}"] = nodes.checksum(edge_index.T, edge_values)
    return found
