"""PyG's ways to coarsen a cloud or a graph: farthest point sampling, voxels and Graclus's matching."""

from typing import Any

import torch
from torch import Tensor

from gcnrt.graph.inputs import as_edge_index
from gcnrt.ops.geometry import operators
from gcnrt.ops.geometry.search import as_batch, as_count, as_points
from gcnrt.ops.primitive import wide


def fps(
    x: Tensor,
    batch: Tensor | None = None,
    ratio: float = 0.5,
    random_start: bool = True,
    batch_size: int | None = None,
) -> Tensor:
    """Farthest point sampling: in each cloud, again and again, the point that is farthest from those already taken.

    Args:
        x: [N, ...].
        batch: [N], each point's cloud, sorted. None for a single cloud.
        ratio: the share of each cloud to take, rounded up.
        random_start: begin at a point that torch's generator draws, and not at the cloud's first.
        batch_size: not needed.

    Returns:
        The ids, by cloud and in the order taken. The lower id wins a tie, so as in PyG a cloud that runs out of
        distinct points repeats its first.

    Example:
        >>> gcnrt.nn.fps(torch.tensor([[0.0], [1.0], [5.0], [2.0]]), ratio=0.5, random_start=False)
        tensor([0, 2])
    """
    x = as_points("x", x)
    key = torch.randint(2**62, (1,), device=x.device) if random_start else None
    return operators.farthest(x.flatten(1), as_batch(batch), float(ratio), key)


def voxel_grid(
    pos: Tensor,
    size: float | list[float] | Tensor,
    batch: Tensor | None = None,
    start: float | list[float] | Tensor | None = None,
    end: float | list[float] | Tensor | None = None,
) -> Tensor:
    """[N]: the voxel of a regular grid that each point lies in, numbered as in PyG. No two clouds share one.

    Args:
        pos: [N, D].
        size: a voxel's sides: one number, or one for each axis.
        batch: [N], each point's cloud, in any order.
        start, end: the grid's corners. By default, the least and the greatest coordinates.

    Example:
        >>> gcnrt.nn.voxel_grid(torch.tensor([[0.0], [1.0], [5.0]]), size=2.0)
        tensor([0, 0, 2])
    """
    pos = as_points("pos", pos)
    grid = [None if each is None else _for_each_axis(each, pos) for each in (size, start, end)]
    return operators.voxels(pos, as_batch(batch), *grid)


def graclus(edge_index: Tensor, weight: Tensor | None = None, num_nodes: int | None = None) -> Tensor:
    """[nodes]: a greedy matching, as the lower id of each node's pair.

    The nodes take turns in a random order. One that is still free takes the free neighbour along its heaviest edge, or
    without weights the one with the lowest id.

    Example:
        >>> gcnrt.nn.graclus(torch.tensor([[1, 2], [2, 1]]))
        tensor([0, 1, 1])
    """
    if num_nodes is None and hasattr(edge_index, "get_sparse_size"):  # PyG's EdgeIndex.
        num_nodes = max(edge_index.get_sparse_size())
    edges = as_edge_index(edge_index)
    if num_nodes is None:
        num_nodes = max(int(edges.max()) + 1, 0) if edges.numel() else 0
    order = torch.randperm(as_count(num_nodes), device=edges.device)
    return operators.match(edges, None if weight is None else weight.detach(), order)


def _for_each_axis(values: Any, pos: Tensor) -> Tensor:
    """As in PyG, the last value serves the remaining axes."""
    dtype = wide(pos.dtype) if pos.is_floating_point() else torch.float64
    values = torch.as_tensor(values, dtype=dtype, device=pos.device).detach().flatten()
    return torch.cat([values, values[-1:].repeat(pos.shape[-1])])[: pos.shape[-1]]
