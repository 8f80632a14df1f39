"""Tells a task's data from other data of the same size, whatever the device and the number of ranks."""

from torch import Tensor

from gcnrt.cli.inputs.rows import Rows
from gcnrt.cli.links.task import LinkTask
from gcnrt.cli.task import Task


def fingerprints(task: Task | LinkTask, edge_index: Tensor, edge_values: Tensor | None, nodes: Rows) -> dict[str, int]:
    """A checksum of each thing that the model reads, by the name that a message gives it.

    Args:
        task: before its columns are scaled, which machines may round differently.
        edge_index: this rank's edges, by the ids of the whole graph. Their order does not count.
    """
    ids, labels = nodes.numbers(task.num_nodes), {}
    if isinstance(task, Task):
        labels = {"labels": task.y, "split": task.split_codes()}
    of_nodes = {"features": task.x, **labels, "node types": task.node_type}
    found = {name: nodes.checksum(ids, values) for name, values in of_nodes.items() if values is not None}
    found["edges"] = nodes.checksum(edge_index.T)
    if edge_values is not None:
        kind = "features" if edge_values.dim() == 2 else "weights" if edge_values.is_floating_point() else "types"
        found[f"edge {kind}"] = nodes.checksum(edge_index.T, edge_values)
    if isinstance(task, LinkTask):
        found |= {f"{part} links": nodes.checksum(getattr(task, part).T) for part in ("train", "val", "test")}
    return found
