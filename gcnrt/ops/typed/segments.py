"""Rows grouped by type, as the operators take them."""

from typing import NamedTuple

import torch
from torch import Tensor

from gcnrt.graph.cache import BUDGET
from gcnrt.graph.identity import IdentityCache
from gcnrt.graph.relations import Pairs, made_from
from gcnrt.ops.typed.rules import checked_types


class Segments(NamedTuple):
    offsets: Tensor
    order: Tensor | None


_segments: IdentityCache[Segments] = IdentityCache(BUDGET)


def offsets_of(sorted_types: Tensor, count: int) -> Tensor:
    """[count + 1] int32: where each type starts, and then the end."""
    each = torch.arange(count + 1, dtype=sorted_types.dtype, device=sorted_types.device)
    return torch.searchsorted(sorted_types, each, out_int32=True)


def segments_of(types: Tensor, count: int) -> Segments:
    """Checks and sorts a caller's types, once for as long as the tensor lives unchanged."""

    def build() -> Segments:
        ordered, order = checked_types(types, count, "types", "types in the weight").sort(stable=True)
        return Segments(offsets_of(ordered, count), order.int())

    return made_from(_segments, types, count, build)


def checked_relations(edge_type: Tensor, count: int) -> Tensor:
    return checked_types(edge_type, count, "edge_type", "relations in the weight")


def pair_offsets(pairs: Pairs, count: int) -> Tensor:
    """Where each of `count` relations starts among the pairs. Raises IndexError if an edge has another."""

    def build() -> Tensor:
        types = checked_relations(pairs.edge_type, count)
        # Read from the checked copy, because a compiler drops an operator whose result is not used.
        return offsets_of(pairs.types.int().scatter(0, pairs.of_edges, types), count)

    return pairs.keep(("offsets", count), build)
