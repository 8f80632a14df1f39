"""Searches whose edges come with their Graph."""

import operator
from typing import Any

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.devices import has_kernels
from gcnrt.graph.cache import attach, may_cache
from gcnrt.graph.graph import adopt
from gcnrt.ops.geometry.operators import neighbours
from gcnrt.ops.primitive import PLAIN_TENSORS, wide

NO_LIMIT = 2**31 - 1


def as_points(name: str, x: Any) -> Tensor:
    """[N, dimensions], outside autograd. [N] numbers lie on a line."""
    if not isinstance(x, Tensor):
        raise TypeError(f"{name} is a {type(x).__name__}, but must be a tensor")
    x = x.detach() if x.requires_grad else x
    return x.unsqueeze(1) if x.dim() == 1 else x


def as_batch(batch: Any) -> Tensor | None:
    if batch is None or type(batch) is Tensor:
        return batch
    if not isinstance(batch, Tensor):
        raise TypeError(f"batch is a {type(batch).__name__}, but must be a tensor or None")
    cls: Any = type(batch)
    return cls.as_tensor(batch) if hasattr(cls, "as_tensor") else batch  # PyG's Index.


def as_count(most: Any) -> Any:
    return (
        most if isinstance(most, torch.SymInt) else min(most if type(most) is int else operator.index(most), NO_LIMIT)
    )


def directions(x: Tensor) -> Tensor:
    """Unit vectors, whose distances rank as cosine distances do. A zero vector has none, and is refused as NaN."""
    exact = x.double()
    exact = exact / exact.abs().amax(-1, keepdim=True)
    return (exact / exact.norm(dim=-1, keepdim=True)).to(wide(x.dtype))


def can_attach(x: Tensor) -> bool:
    return may_cache(x) and type(x) in PLAIN_TENSORS and has_kernels(x.device)


def neighbour_graph(x: Tensor, batch: Tensor | None, most: int, radius: float | None, loop: bool, flip: bool) -> Tensor:
    """The edges to each point from its neighbours, which are in row 0 unless `flip`."""
    arguments = x, None, batch, None, most, radius, not loop, None, flip
    if not can_attach(x):
        return neighbours(*arguments)
    edge_index, structure = C.neighbours(*arguments, True, "auto")
    attach(edge_index, adopt(structure, len(x), len(x)), flip=flip)
    return edge_index
