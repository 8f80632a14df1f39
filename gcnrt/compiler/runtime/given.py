"""Keeps what is made of the caller's constant tensors while they live unchanged, as layers keep an `edge_weight`."""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from torch import Tensor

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


def kept_masks(graph: Graph, make: Callable[..., tuple[Tensor, ...]], *tensors: Tensor) -> tuple[Tensor, ...]:
    return while_unchanged(graph, tensors, make, lambda: make(graph, *tensors))
