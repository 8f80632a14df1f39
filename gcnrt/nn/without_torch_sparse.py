"""Lets PyG's DimeNet and DimeNetPlusPlus run where they would ask for torch-sparse."""

import torch
import torch_geometric.typing
from torch import Tensor
from torch_geometric.nn.models import dimenet


def triplets(edge_index: Tensor, num_nodes: int) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Each path k -> j -> i with k != i, ordered by its second edge and then by k.

    Returns:
        The edges' targets and sources; then each path's i, j and k, its first edge and its second.
    """
    sources, targets = edge_index
    by_target = (targets.long() * num_nodes + sources).argsort(stable=True)
    degrees = targets.bincount(minlength=num_nodes)
    counts = degrees[sources]
    second = torch.repeat_interleave(counts)
    shifts = (degrees.cumsum(0) - degrees)[sources] - (counts.cumsum(0) - counts)  # From a path's place to its edge's.
    first = by_target[torch.arange(second.shape[0], device=second.device) + shifts[second]]
    goes_on = sources[first] != targets[second]
    first, second = first[goes_on], second[goes_on]
    return targets, sources, targets[second], sources[second], sources[first], first, second


def stand_in() -> None:
    if not torch_geometric.typing.WITH_TORCH_SPARSE:
        dimenet.triplets = triplets
