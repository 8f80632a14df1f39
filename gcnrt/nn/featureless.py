"""R-GCN's sum for nodes without features, whose one-hot rows would only pick rows of the weights."""

import torch
from torch import Tensor

from gcnrt.choice import Choice
from gcnrt.graph import with_weights
from gcnrt.graph.cache import cache_on
from gcnrt.graph.graph import Graph
from gcnrt.graph.ready import with_sources
from gcnrt.graph.relations import Relations, checked_ends, made_from
from gcnrt.modes import is_eager
from gcnrt.ops import Propagation, conv
from gcnrt.ops.primitive import wide
from gcnrt.ops.rgcn import Rgcn, mix
from gcnrt.ops.typed_gemm import checked_relations, checked_types, pair_offsets


def renamed(relations: Relations, ids: Tensor, count: int) -> Relations:
    """The same edges from source ids[s] in place of s, of `count` sources in all."""

    def build() -> Relations:
        graph, names = relations.graph, checked_types(ids, count, "x", "nodes in the weight")
        return Relations(with_sources(graph, names[checked_ends(graph, 0)], count), relations.types, relations.limit)

    return made_from(cache_on(relations.graph, "renamed"), ids, count, build) if is_eager() else build()


def _shares(relations: Relations, reduce: str, dtype: torch.dtype) -> Tensor | None:
    return relations.mean_weights(True, wide(dtype)) if reduce == "mean" else None


def look_up(relations: Relations, weight: Tensor, bias: Tensor | None, reduce: str, choice: Choice) -> Tensor:
    """The sum over relations of each one's reduction of weight[relation, source], for [relations, sources, out]."""
    count, sources, _ = weight.shape
    is_linear = reduce in ("sum", "mean")

    def build() -> Graph:
        graph = relations.graph
        rows = checked_relations(relations.types, count, relations.limit).long() * sources + checked_ends(graph, 0)
        if is_linear:
            return with_weights(with_sources(graph, rows, count * sources), _shares(relations, reduce, weight.dtype))
        pairs = relations.pairs("target")
        return with_sources(pairs.graph, rows, count * sources)

    table = relations.keep(("table", count, reduce, weight.dtype), build)
    if is_linear:
        return conv(Propagation(table, "sum", choice), weight.flatten(0, 1), bias=bias)
    extremes = conv(Propagation(table, reduce, choice), weight.flatten(0, 1))
    return conv(Propagation(relations.pairs("target").members, "sum", choice), extremes, bias=bias)


def look_up_in_bases(
    relations: Relations, mixture: Tensor, bases: Tensor, bias: Tensor | None, reduce: str, choice: Choice
) -> Tensor:
    """The same for the weight [relations, B] @ [B, sources, out], of which a sum or a mean makes only the rows in use.

    A message is mixture[relation] @ bases[:, source]: a typed GEMM in which relations send and sources are types.
    """
    count, sources = mixture.shape[0], bases.shape[1]
    if reduce not in ("sum", "mean"):
        return look_up(relations, mix(mixture, bases), bias, reduce, choice)

    def build() -> Rgcn:
        graph = relations.graph
        by_relation = with_sources(graph, checked_relations(relations.types, count, relations.limit), count)
        pairs = Relations(by_relation, checked_ends(graph, 0)).pairs("source")
        edges = with_weights(pairs.graph, _shares(relations, reduce, bases.dtype))
        return Rgcn(True, pairs.members, pair_offsets(pairs, sources), edges, "sum", choice)

    op = relations.keep(("bases", count, reduce, bases.dtype, choice), build)
    return op(mixture, bases.transpose(0, 1), bias=bias)
