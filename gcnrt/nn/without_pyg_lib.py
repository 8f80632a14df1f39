"""Lets PyG's own layers, models and transforms use gcnrt's geometry where they would ask for pyg-lib.

Only what would raise ImportError changes. The stand-ins are operators with pyg-lib's arguments, so that TorchScript and
the compiler take them as they take pyg-lib's.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gcnrt import _pyg
from gcnrt.nn import pool
from gcnrt.ops.geometry import operators, spline
from gcnrt.ops.geometry.search import NO_LIMIT, as_points

_library = torch.library.Library("gcnrt", "FRAGMENT")


def _batch(offsets: Tensor | None, points: Tensor) -> Tensor | None:
    return None if offsets is None else _owners(offsets, points.shape[0])


def _owners(offsets: Tensor, items: int) -> Tensor:
    return torch.searchsorted(offsets, torch.arange(items, device=offsets.device), right=True) - 1


def _knn(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    k: int = 1,
    cosine: bool = False,
    num_workers: int = 1,
) -> Tensor:
    return pool.knn(x, y, k, _batch(ptr_x, x), _batch(ptr_y, y), cosine)


def _radius(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    r: float = 1.0,
    max_num_neighbors: int | None = 32,
    num_workers: int = 1,
    ignore_same_index: bool = False,
) -> Tensor:
    clouds = as_points("x", x), as_points("y", y), _batch(ptr_x, x), _batch(ptr_y, y)
    most = NO_LIMIT if max_num_neighbors is None else max_num_neighbors
    return operators.neighbours(*clouds, most, r, ignore_same_index, None, True)


def _fps(src: Tensor, ptr: Tensor, ratio: float = 0.5, random_start: bool = True) -> Tensor:
    return pool.fps(src, _batch(ptr, src), ratio, random_start)


def _nearest(x: Tensor, y: Tensor, ptr_x: Tensor | None = None, ptr_y: Tensor | None = None) -> Tensor:
    return pool.nearest(x, y, _batch(ptr_x, x), _batch(ptr_y, y))


def _grid_cluster(pos: Tensor, size: Tensor, start: Tensor | None = None, end: Tensor | None = None) -> Tensor:
    return pool.voxel_grid(pos, size, None, start, end)


def _graclus_cluster(rowptr: Tensor, col: Tensor, weight: Tensor | None = None) -> Tensor:
    return pool.graclus(torch.stack([_owners(rowptr, col.shape[0]), col]), weight, rowptr.shape[0] - 1)


def _spline_basis(pseudo: Tensor, kernel_size: Tensor, is_open_spline: Tensor, degree: int) -> tuple[Tensor, Tensor]:
    return spline.spline_basis(pseudo, kernel_size, is_open_spline, degree)


def _spline_weighting(x: Tensor, weight: Tensor, basis: Tensor, weight_index: Tensor) -> Tensor:
    return spline.spline_weighting(x, weight, basis, weight_index)


def _index2ptr(index: Tensor | None, size: int | None = None) -> Tensor:
    """TorchScript cannot tell that PyG's layers never pass None."""
    assert index is not None
    return operators.cloud_offsets(index, size)


def _as_operator(function: Callable[..., Any]) -> Any:
    name = f"pyg{function.__name__}"
    tags = (torch.Tag.nondeterministic_seeded,) if function in (_fps, _graclus_cluster) else ()
    _library.define(name + torch.library.infer_schema(function, mutates_args=()), tags=tags)
    _library.impl(name, function, "CompositeImplicitAutograd")
    return getattr(torch.ops.gcnrt, name)


def stand_in() -> None:
    """Call it once, with PyG installed."""
    for function in _knn, _radius, _fps, _nearest, _grid_cluster, _graclus_cluster, _spline_basis, _spline_weighting:
        _pyg.supply_operator(function.__name__.removeprefix("_"), _as_operator(function))
    _pyg.supply_cloud_offsets(_as_operator(_index2ptr))
    for name in "fps", "graclus", "knn", "knn_graph", "nearest", "radius", "radius_graph", "voxel_grid":
        _pyg.supply_search(getattr(pool, name))
