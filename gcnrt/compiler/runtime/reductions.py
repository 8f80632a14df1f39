"""Reductions whose weights, or whose gradient at ties, the primitives do not handle by themselves."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import TypeVar

import torch
from torch import Tensor

from gcnrt.choice import Choice
from gcnrt.compiler.runtime.given import while_unchanged
from gcnrt.graph import edge_weights, kept, with_weights
from gcnrt.graph.graph import Graph
from gcnrt.graph.relations import checked_ends, relations_of
from gcnrt.ops import At, Propagation, conv, edge_map
from gcnrt.ops.primitive import wide
from gcnrt.ops.rgcn import Rgcn, plan_rgcn

T = TypeVar("T")


class Factors:
    """One number for each "source", "edge" or "target". `are_given` if all are the caller's own tensors."""

    __slots__ = ("places", "are_given", "tensors")

    def __init__(self, places: Sequence[str], are_given: bool, *tensors: Tensor) -> None:
        self.places, self.are_given, self.tensors = places, are_given, tensors

    def product(self, graph: Graph) -> Tensor:
        """[E], which no later write to a given tensor reaches."""
        parts = [At(x.reshape(x.shape[0]), place) for x, place in zip(self.tensors, self.places, strict=True)]
        total = At(parts[0].tensor.to(wide(parts[0].tensor.dtype), copy=self.are_given), parts[0].place)
        for part in parts[1:]:
            total = At(edge_map(graph, "mul", total, part), "edge")
        return total.tensor if total.place == "edge" else edge_map(graph, "copy", total)

    def once(self, graph: Graph, key: Hashable, build: Callable[[], T]) -> T:
        return while_unchanged(graph, self.tensors, (self.places, key), build) if self.are_given else build()

    def on(self, graph: Graph) -> Graph:
        return self.once(graph, None, lambda: with_weights(graph, self.product(graph)))


def rgcn_op(graph: Graph, weight: Tensor, how: str, choice: Choice, factors: Factors | None) -> Rgcn:
    """The op for a Linear's root weight, which is kept while the factors are constant.

    It multiplies before it sums, as was written: a GEMM may remove an offset that would swamp the sum.
    """

    def build() -> Rgcn:
        op = plan_rgcn(relations, weight.shape, weight.dtype, how, False, choice, "source")[0]
        if factors is not None:
            weights = factors.product(graph)
            shares = edge_weights(op.edges, weights.dtype)
            op = replace(op, edges=with_weights(op.edges, weights if shares is None else weights * shares))
        return replace(op, transposes_root=True)

    relations, key = relations_of(graph), (weight.shape, weight.dtype, how, choice)
    return relations.keep(key, build) if factors is None else factors.once(graph, key, build)


def extreme(graph: Graph, x: Tensor, place: str, how: str, ties: str, choice: Choice) -> Tensor:
    """The "max" or "min" of what each edge reads at its "source" or "edge". See `build.reduce` for `ties`."""
    if not (x.requires_grad and torch.is_grad_enabled()):
        ties = "pyg"
    if ties == "share":  # No extreme is zero if zeros are nudged.
        nudge = 2**-24 if x.dtype == torch.float16 else torch.finfo(x.dtype).tiny
        y = extreme(graph, x.add(x == 0, alpha=nudge), place, how, "pyg", choice)
        return y.add(y == nudge, alpha=-nudge)
    if place == "edge" and ties == "pyg":
        return edge_map(graph, "copy", At(x, place), onto="target", reduce=how, choice=choice)
    graph = graph if place == "source" else kept(graph, "edges as sources", lambda: _from_edges(graph))
    y = conv(Propagation(graph, how, choice, ties == "first"), x.reshape(x.shape[0], math.prod(x.shape[1:])))
    return y if x.dim() == 2 else y.view(y.shape[0], *x.shape[1:])


def reduce_integers(graph: Graph, x: Tensor, how: str) -> Tensor:
    """The "sum", "max" or "min" of [E, ...] over each target's edges."""
    targets = checked_ends(graph, 1).long().view(graph.num_edges, *(1,) * (x.dim() - 1)).expand_as(x)
    zeros = x.new_zeros(graph.num_targets, *x.shape[1:])
    return zeros.scatter_reduce(0, targets, x, how if how == "sum" else f"a{how}", include_self=False)


def _from_edges(graph: Graph) -> Graph:
    targets = checked_ends(graph, 1)
    each = torch.arange(graph.num_edges, dtype=targets.dtype, device=targets.device)
    return Graph(torch.stack([each, targets]), (graph.num_edges, graph.num_targets))
