"""GCN's normalisation of a graph that has weights, in differentiable torch operations.

A graph without weights needs none of this: its normalisation is two scales a node, which the extension makes.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import torch
from torch import Tensor

# How self-loops come about. "remaining" adds one where there is none, and of several keeps the last. "extra" adds one
# to every node, and "replace" does so after dropping those that were there.
Loops = Literal["none", "remaining", "extra", "replace"]


class Recipe(NamedTuple):
    loops: Loops
    loop_weight: int  # Not a float, which torch.compile(dynamic=True) would trace as a symbol and then start over.


class Normalized(NamedTuple):
    edge_weight: Tensor  # [E]; negligible for a dropped loop
    loop_weight: Tensor | None  # [N]; zero where none is added
    kept_edges: Tensor | None  # [E] bool, or None for all
    added_loops: Tensor | None  # [N] bool, or None for all


def _keep_last_loops(
    sources: Tensor, is_loop: Tensor, weight: Tensor, nodes: int, may_repeat: bool
) -> tuple[Tensor, Tensor | None, Tensor]:
    """(weights, the edges kept, the nodes that have no loop)."""
    edges = torch.arange(weight.shape[0], dtype=torch.int32, device=weight.device)
    last = edges.new_full((nodes,), -1).scatter_reduce(0, sources, torch.where(is_loop, edges, -1), "amax")
    if not may_repeat:
        return weight, None, last < 0
    is_last = last[sources] == edges
    kept = ~is_loop | is_last
    result = torch.where(kept, weight, 0)
    if weight.requires_grad:
        # In PyG a dropped loop gets the kept one's gradient. This adds zero, with that gradient.
        dropped = torch.where(kept, 0, weight - weight.detach())
        result = result + torch.where(is_last, weight.new_zeros(nodes).index_add(0, sources, dropped)[sources], 0)
    return result, kept, last < 0


def _faint_loops(sources: Tensor, is_loop: Tensor, weight: Tensor, loop_weight: Tensor) -> Tensor:
    """For each edge, a share of its source's one remaining loop that is lost in rounding.

    A dropped loop stays among the edges, and the weight zero would turn an infinite feature into NaN.
    """
    remaining = loop_weight.detach().index_add(0, sources, torch.where(is_loop, weight.detach(), 0))
    return remaining.index_select(0, sources) * torch.finfo(weight.dtype).eps ** 3


def normalize(
    edge_index: Tensor,
    nodes: int,
    weight: Tensor,
    recipe: Recipe,
    complete: Callable[[Tensor], Tensor] | None = None,
    may_repeat_loops: bool = True,
) -> Normalized:
    """Divides each weight by the square roots of the weighted in-degrees at its two ends.

    For a part of a graph, `complete` corrects the [nodes] scales of the nodes whose edges are in other parts.
    """
    weight = weight.to(torch.promote_types(weight.dtype, torch.float32))
    # A traced or recorded graph is checked when it is aggregated, so a bad index must not be followed here.
    sources, targets = edge_index.long().clamp(0, max(nodes - 1, 0))
    loop_weight = None if recipe.loops == "none" else weight.new_full((nodes,), recipe.loop_weight)
    kept = added = None
    if recipe.loops == "replace":
        kept = sources != targets
        weight = torch.where(kept, weight, 0)
    elif recipe.loops == "remaining":
        weight, kept, added = _keep_last_loops(sources, sources == targets, weight, nodes, may_repeat_loops)
        loop_weight = added.to(weight.dtype) * recipe.loop_weight
    # Float64, because a hub's degree is a long sum of like terms, whose rounding errors do not cancel.
    degree = weight.new_zeros(nodes, dtype=torch.float64).index_add(0, targets, weight.double()).to(weight.dtype)
    scale = (degree if loop_weight is None else degree + loop_weight).pow(-0.5)
    scale = scale.masked_fill(scale == float("inf"), 0)
    scale = scale if complete is None else complete(scale)
    weight = scale.index_select(0, sources) * weight * scale.index_select(0, targets)
    if loop_weight is None:
        return Normalized(weight, None, kept, added)
    loop_weight = scale * loop_weight * scale
    if added is not None:  # A loop that was not added passes on no gradient, not even an infinite one times zero.
        loop_weight = torch.where(added, loop_weight, 0)
    if kept is not None:
        weight = torch.where(kept, weight, _faint_loops(sources, sources == targets, weight, loop_weight))
    return Normalized(weight, loop_weight, kept, added)
