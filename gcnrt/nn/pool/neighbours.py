"""PyG's searches for neighbours, and the periodic cell that `radius_graph` adds."""

import math
from typing import Any

from torch import Tensor

from gcnrt.ops.geometry import operators
from gcnrt.ops.geometry.periodic import periodic_graph
from gcnrt.ops.geometry.search import NO_LIMIT, as_batch, as_count, as_points, directions, neighbour_graph

FLOWS = ("source_to_target", "target_to_source")


def knn(
    x: Tensor,
    y: Tensor,
    k: int,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """For each point of `y`, the `k` nearest points of `x` in its cloud, or all of them if there are fewer.

    Args:
        x, y: [N, D] and [M, D].
        batch_x, batch_y: each point's cloud, sorted. None for a single cloud.
        cosine: rank by the angle between the points instead.
        num_workers, batch_size: not needed. The CPU uses torch's threads.

    Returns:
        [2, E]: ids in `y`, sorted, above ids in `x`, nearest first. The lower id wins a tie.

    Raises:
        ValueError: for a NaN or an infinite coordinate, and for a batch that is not sorted.

    Example:
        >>> gcnrt.nn.knn(torch.tensor([[0.0], [1.0], [5.0]]), torch.tensor([[4.0]]), 2)
        tensor([[0, 0], [2, 1]])
    """
    x, y = as_points("x", x), as_points("y", y)
    x, y = (directions(x), directions(y)) if cosine else (x, y)
    return operators.neighbours(x, y, as_batch(batch_x), as_batch(batch_y), as_count(k), None, False, None, True)


def knn_graph(
    x: Tensor,
    k: int,
    batch: Tensor | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """The edges to each point from its `k` nearest, which come with their Graph. See `knn`.

    Args:
        loop: whether a point counts among its own nearest.
        flow: "target_to_source" puts the neighbours in row 1.

    Example:
        >>> edge_index = gcnrt.nn.knn_graph(torch.rand(100, 3), k=20)
    """
    x = as_points("x", x)
    batch = _batch_beside(x, batch)
    return neighbour_graph(directions(x) if cosine else x, batch, as_count(k), None, bool(loop), _is_reversed(flow))


def radius(
    x: Tensor,
    y: Tensor,
    r: float,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    max_num_neighbors: int | None = 32,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """For each point of `y`, the points of `x` in its cloud that are nearer than `r`. See `knn`.

    Args:
        max_num_neighbors: a point with more keeps those with the lowest ids, as in PyG on a GPU. None keeps all.

    Returns:
        [2, E]: ids in `y` above ids in `x`, sorted by the first and then by the second.

    Example:
        >>> gcnrt.nn.radius(torch.tensor([[0.0], [1.0], [5.0]]), torch.tensor([[0.5]]), 1.0)
        tensor([[0, 0], [0, 1]])
    """
    clouds = as_points("x", x), as_points("y", y), as_batch(batch_x), as_batch(batch_y)
    return operators.neighbours(*clouds, _limit(max_num_neighbors), float(r), False, None, True)


def radius_graph(
    x: Tensor,
    r: float,
    batch: Tensor | None = None,
    loop: bool = False,
    max_num_neighbors: int | None = 32,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: int | None = None,
    *,
    cell: Any = None,
    pbc: Any = True,
    return_shifts: bool = False,
) -> Any:
    """The edges to each point from those nearer than `r`, which come with their Graph. See `radius` and `knn_graph`.

    Args:
        cell: makes space periodic. The [D] sides of a box, [D, D] lattice vectors as rows, or [clouds, D, D]. Each
            image within `r` gives an edge, so a cell narrower than 2r may repeat pairs and join a point to itself.
        pbc: which of the cell's vectors repeat: one flag, [D] or [clouds, D].
        return_shifts: also return [E, D] integers, such that an edge's neighbour is at `x[neighbour] + shifts @ cell`.

    Example:
        >>> edge_index, shifts = gcnrt.nn.radius_graph(torch.rand(100, 3), 0.2, cell=torch.eye(3), return_shifts=True)
    """
    x = as_points("x", x)
    search = x, _batch_beside(x, batch), _limit(max_num_neighbors), float(r), bool(loop), _is_reversed(flow)
    if cell is not None:
        edge_index, shifts = periodic_graph(*search, cell, pbc)
        return (edge_index, shifts) if return_shifts else edge_index
    edge_index = neighbour_graph(*search)
    return (edge_index, edge_index.new_zeros(edge_index.shape[1], x.shape[1])) if return_shifts else edge_index


def nearest(x: Tensor, y: Tensor, batch_x: Tensor | None = None, batch_y: Tensor | None = None) -> Tensor:
    """[N]: for each point of `x`, the id of the nearest point of `y` in its cloud. See `knn`.

    Example:
        >>> gcnrt.nn.nearest(torch.tensor([[0.0], [1.0], [5.0]]), torch.tensor([[4.0], [0.0]]))
        tensor([1, 1, 0])
    """
    return operators.nearest(as_points("x", x), as_points("y", y), as_batch(batch_x), as_batch(batch_y))


def _batch_beside(x: Tensor, batch: Any) -> Tensor | None:
    batch = as_batch(batch)
    return batch if batch is None or batch.device == x.device else batch.to(x.device)


def _limit(max_num_neighbors: Any) -> int:
    return NO_LIMIT if max_num_neighbors is None or max_num_neighbors == math.inf else as_count(max_num_neighbors)


def _is_reversed(flow: str) -> bool:
    if flow not in FLOWS:
        raise ValueError(f"flow is {flow!r}, but must be one of {', '.join(FLOWS)}")
    return flow == FLOWS[1]
