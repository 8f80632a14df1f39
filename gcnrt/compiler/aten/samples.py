"""Finds `linear(aggregate(x)) + linear(x)` on a large sample, most of whose nodes receive no edge.

One operator then skips those rows, as the layers do uncompiled. It takes in a ReLU that follows, and if only the first
rows are read, as the seeds' are, it computes no others.
"""

import itertools
import operator
from typing import Any, NamedTuple

import torch
from torch import fx

from gcnrt.choice import Choice
from gcnrt.compiler.aten.derivatives import takes_gradient
from gcnrt.compiler.aten.effects import Writes, drop_unused, is_barrier
from gcnrt.compiler.aten.gemms import is_default_linear
from gcnrt.compiler.aten.indices import original
from gcnrt.compiler.aten.nodes import (
    Counts,
    argument,
    calls,
    first,
    hint_of,
    insert,
    name_of,
    shape_of,
    size_of,
    value_of,
)
from gcnrt.compiler.aten.prelude import own_edges
from gcnrt.ops import conv_operator  # noqa: F401 (it defines the operator)

FEWEST_NODES = 1 << 17  # Fewer are better served by a replay, which cannot skip rows.
_MOST_EDGES = 3  # For each node. A sample has not many more edges than nodes.
_AGGREGATE, _CONV = torch.ops.gcnrt.aggregate.default, torch.ops.gcnrt_compiler.conv.default


class Neighbours(NamedTuple):
    """reduce(A, x) @ weight.T + bias"""

    aggregation: fx.Node
    gemm: fx.Node
    x: Any
    bias: Any


def join_sample_convs(graph: fx.Graph) -> None:
    """Once operators have their Graphs' own edge lists. The joined one has only a first derivative."""
    if takes_gradient(graph) or not any(map(_is_on_sample, graph.find_nodes(op="call_function", target=_AGGREGATE))):
        return
    writes, counts = Writes(graph), Counts(graph)
    barriers = dict(zip(graph.nodes, itertools.accumulate(map(is_barrier, graph.nodes)), strict=True))
    for node in list(graph.nodes):
        is_sum = name_of(node) == "add" and not node.kwargs and all(isinstance(each, fx.Node) for each in node.args)
        term, root = node.args[:: 1 if _neighbours_in(first(node)) else -1] if is_sum else (None, None)
        if (near := _neighbours_in(term)) is None or not _is_layer(near, term, root, writes):
            continue
        last, activation = (_only_user(node), "relu") if name_of(_only_user(node)) == "relu" else (node, "none")
        last = _only_user(last) if _takes_first_rows(_only_user(last), counts) else last
        steps = near.aggregation, near.gemm, root, last
        if not writes.touch(last) and not writes.touch(node) and len({barriers[each] for each in steps}) == 1:
            operands = first(near.aggregation), near.x, near.gemm.args[1], near.bias, argument(root, "weight")  # type: ignore[arg-type]
            reduce = "mean" if argument(near.aggregation, "norm") == "mean" else "sum"
            both = insert(last, _CONV, *operands, counts[shape_of(last)[0]], reduce, activation)
            last.replace_all_uses_with(insert(last, operator.getitem, both, 0))
    drop_unused(graph)


def _is_layer(near: Neighbours, term: Any, root: Any, writes: Writes) -> bool:
    if not _is_linear(root) or argument(root, "bias") is not None:
        return False
    parts = near.aggregation, near.gemm, near.x, near.gemm.args[1], root.args[1], root
    if near.x is not first(root) or len(term.users) + len(root.users) != 2 or writes.reach(*parts, near.bias):
        return False
    if any(value_of(each).dtype != torch.float32 or value_of(each).dim() != 2 for each in parts):
        return False
    return shape_of(term) == shape_of(root) and _is_on_sample(near.aggregation)


def _neighbours_in(node: Any) -> Neighbours | None:
    """In either order. Aggregating last, a layer keeps the rows that send nothing from its weight's gradient."""
    if _is_linear(node) and calls(inner := first(node), _AGGREGATE) and argument(inner, "bias") is None:
        return Neighbours(inner, node, argument(inner, "x"), argument(node, "bias"))
    if not calls(node, _AGGREGATE) or not _is_linear(inner := argument(node, "x")) or argument(inner, "bias"):
        return None
    if name_of(masked := first(inner)) == "masked_fill" and _are_unused_sources(masked.args[1], first(node)):
        return Neighbours(node, inner, first(masked), argument(node, "bias"))
    return None


def _is_linear(node: Any) -> bool:
    """On a GPU, the layers call gcnrt's."""
    return name_of(node) == "linear" or is_default_linear(node)


def _are_unused_sources(mask: Any, edges: fx.Node) -> bool:
    """As `unused_rows` makes it: false at every source."""
    if name_of(mask) != "index_fill" or mask.args[1] != 0 or mask.args[3] is not False:
        return False
    ids = original(mask.args[2])
    if name_of(ids) != "clamp" or ids.args[1] != 0 or size_of(ids.args[2]) != shape_of(mask)[0] - 1:
        return False
    row = first(ids)
    return name_of(row) == "select" and row.args[1:] == (0, 0) and original(first(row)) is _given(edges)


def _given(edges: fx.Node) -> fx.Node | None:
    """The tensor that a Graph's own list was looked up by, if its rows are in the same order."""
    return original(first(found)) if calls(edges, own_edges) and not (found := first(edges)).args[3] else None


def _is_on_sample(node: fx.Node) -> bool:
    if not calls(first(node), own_edges) or size_of(node.args[1]) != size_of(node.args[2]):
        return False
    settings = [argument(node, name) for name in ("edge_weight", "loop_weight", "reducer", "transposed", "kernel")]
    if settings != [None, None, "sum", False, Choice().kernel] or argument(node, "norm") not in ("none", "mean"):
        return False
    nodes, edges = (hint_of(each) or 0 for each in (node.args[1], value_of(first(node)).shape[1]))
    return type(size_of(node.args[1])) is not int and nodes >= FEWEST_NODES and edges <= _MOST_EDGES * nodes


def _only_user(node: fx.Node) -> Any:
    return next(iter(node.users)) if len(node.users) == 1 else None


def _takes_first_rows(node: Any, counts: Counts) -> bool:
    if name_of(node) != "slice" or hint_of(value_of(node).shape[0]) is None:
        return False
    if counts[shape_of(node)[0]] in node.users:  # Only the slice tells their number, as `[:-3]` does.
        return False
    return argument(node, "dim") == 0 and argument(node, "start") in (None, 0) and argument(node, "step") == 1
