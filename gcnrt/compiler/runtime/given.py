"""Keeps what is made of the caller's constant tensors while they live unchanged, as layers keep an `edge_weight`."""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from gcnrt.graph import with_edge_types
from gcnrt.graph.cache import DERIVED_BUDGET, cache_on, is_constant
from gcnrt.graph.graph import Graph, lasting
from gcnrt.graph.identity import IdentityCache, queue_stamps

T = TypeVar("T")


def while_unchanged(graph: Graph, tensors: Sequence[Tensor], key: Hashable, build: Callable[[], T]) -> T:
    """Each tensor has one number in a row. What is built must not refer to them."""
    if not all(map(is_constant, tensors)):
        return build()
    cache, stamps = cache_on(graph, "given"), queue_stamps(*tensors)
    for x, stamp in zip(tensors[:-1], stamps, strict=False):
        cache = cache.get(x, [stamp], None, lambda: IdentityCache(DERIVED_BUDGET))
    return cache.get(tensors[-1], stamps[-1:], key, lambda: lasting(build))


def typed(graph: Graph, types: Tensor, count: int, wraps: bool) -> Graph:
    """With these [E] types of its edges, of which there are `count`. With `wraps`, they may count from the end."""

    def build() -> Graph:
        ids = torch.where(types < 0, types + count, types) if wraps else types
        return with_edge_types(graph, torch.ops.gcnrt.checked_types(ids, count, "the index", "rows"))

    return while_unchanged(graph, [types], (count, wraps), build)


def kept_masks(graph: Graph, make: Callable[..., tuple[Tensor, ...]], *tensors: Tensor) -> tuple[Tensor, ...]:
    return while_unchanged(graph, tensors, make, lambda: make(graph, *tensors))
