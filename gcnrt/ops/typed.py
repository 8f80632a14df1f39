"""Linear maps in which a row's or an edge's type picks the weight, as callers see them."""

from typing import Any

import torch
from torch import Tensor

from gcnrt.choice import choose
from gcnrt.graph import edge_weights, implies_loops, inputs
from gcnrt.graph.decision import Decision
from gcnrt.graph.graph import Graph, check_graph
from gcnrt.graph.relations import SIDES, check_types, relations_of
from gcnrt.ops.aggregation import REDUCTIONS
from gcnrt.ops.primitive import autocast, wide
from gcnrt.ops.rgcn import check_rows, decide, required_side, rgcn
from gcnrt.ops.typed_gemm import heads_of, segments_of, typed_gemm

_TYPED_EDGES = "edge_index, edge_type=edge_type"


def typed_linear(x: Tensor, weight: Tensor, types: Tensor, bias: Tensor | None = None) -> Tensor:
    """y[n] = x[n] @ weight[types[n]] + bias[types[n]], in one launch for all types.

    Args:
        x: [N, in], in float32, float64, float16 or bfloat16.
        weight: [T, in, out]. Or [T, H, in, out], a matrix for each of H heads or diagonal blocks: x is then [N, H, in]
            or [N, H * in].
        types: [N] integers from 0 to T - 1, in any order. They are sorted once, and again when the tensor changes.
        bias: [T, out], or a row of the result for each type.

    Returns:
        [N, out]; with heads, [N, H, out] or [N, H * out], as x is. Sums are kept in float32 or wider.

    Raises:
        IndexError: for a type out of range.

    Example:
        >>> weight = torch.tensor([[[2.0]], [[-1.0]]])
        >>> gcnrt.typed_linear(torch.tensor([[1.0], [10.0], [100.0]]), weight, torch.tensor([1, 0, 1]))
        tensor([[  -1.], [  20.], [-100.]])
    """
    _check_operands(x, weight)
    if isinstance(types, Tensor) and (types.device != x.device or types.shape != x.shape[:1]):
        raise (ValueError if types.device == x.device else RuntimeError)(
            f"types has shape {list(types.shape)} on {types.device}, but x needs shape [{x.shape[0]}] on {x.device}"
        )
    types = check_types("types", types, x.shape[0], "rows", x.device)
    x, weight, bias = autocast(x), autocast(weight), None if bias is None else autocast(bias)
    y = typed_gemm(x.flatten(1), weight, bias, *segments_of(types, weight.shape[0]))
    return _with_heads(y, x, weight)


def aggregate_typed(
    graph: Graph,
    x: Tensor,
    weight: Tensor,
    edge_weight: Tensor | None = None,
    reduce: str = "sum",
    *,
    per_relation: bool = False,
    side: str = "auto",
) -> Tensor:
    """y[t] = reduce over the edges e from s to t of edge_weight[e] * x[s] @ weight[graph.edge_type[e]].

    It multiplies once for each distinct (node, relation) pair, and makes no tensor with a row for each edge.

    Args:
        graph: one that has `edge_type`, with any weights of its own.
        x: [sources, in], or with heads as in `typed_linear`.
        weight: [relations, in, out] or [relations, H, in, out].
        edge_weight: [E]. It multiplies the graph's own weights.
        reduce: "sum", "mean", "max" or "min". A node with no edge gets zeros.
        per_relation: as in R-GCN, reduce x over each relation's edges into a target, multiply, and add the relations.
        side: "source" or "target" says whose pairs are multiplied; "auto" leaves it to `explain_typed`'s choice.

    Returns:
        [targets, out], or with heads as x has them.

    Example:
        >>> graph = gcnrt.Graph(torch.tensor([[0, 1, 1], [2, 2, 2]]), edge_type=torch.tensor([0, 0, 1]))
        >>> x, weight = torch.tensor([[1.0], [10.0], [100.0]]), torch.ones(2, 1, 1)
        >>> gcnrt.aggregate_typed(graph, x, weight, reduce="mean", per_relation=True)
        tensor([[ 0.0000], [ 0.0000], [15.5000]])
    """
    check_graph(graph, _TYPED_EDGES)
    _check_operands(x, weight)
    check_rows(x.shape[0], graph.num_sources)
    reduce = "sum" if reduce == "add" else reduce
    inputs.check_one_of("reduce", reduce, REDUCTIONS)
    required = required_side(reduce, per_relation)
    allowed = ("auto", *SIDES) if required is None else ("auto", required)
    if side not in allowed:
        raise ValueError(f"side is {side!r}, but for this reduction it must be one of {', '.join(allowed)}")
    x, weight = autocast(x), autocast(weight)
    factor, forced = _edge_weights(graph, edge_weight, wide(x.dtype)), None if side == "auto" else side
    reduction = reduce, bool(per_relation), choose()
    y, _ = rgcn(relations_of(graph), x.flatten(1), weight, *reduction, side=forced, edge_weight=factor)
    return _with_heads(y, x, weight)


def explain_typed(
    graph: Graph, in_width: int, out_width: int, dtype: torch.dtype = torch.float32, *, heads: int = 1
) -> Decision:
    """Whether `aggregate_typed` multiplies at the "source_pairs" or the "target_pairs" of this graph, and why.

    The widths are those of one head. The estimates are for a sum's forward and backward pass together.

    Example:
        >>> print(gcnrt.explain_typed(gcnrt.Graph(edge_index, edge_type=edge_type), 64, 16))
    """
    check_graph(graph, _TYPED_EDGES)
    inputs.check_description(dtype, in_width=in_width, out_width=out_width, heads=heads)
    return decide(relations_of(graph), (1, heads, in_width, out_width), dtype)


def _check_operands(x: Any, weight: Any) -> None:
    for name, operand in (("x", x), ("weight", weight)):
        if not isinstance(operand, Tensor):
            raise TypeError(f"{name} is a {type(operand).__name__}, but must be a tensor")
    if weight.dim() not in (3, 4):
        raise ValueError(
            f"weight has shape {list(weight.shape)}, but must have shape [types, in, out] or [types, heads, in, out]"
        )
    row = (heads_of(weight.shape) * weight.shape[-2],)
    if x.shape[1:] != row and x.shape[1:] != weight.shape[1:-1]:
        by_head = f" or [rows, {weight.shape[1]}, {weight.shape[2]}]" if weight.dim() == 4 else ""
        raise ValueError(
            f"x has shape {list(x.shape)}, but a weight of shape {list(weight.shape)} needs [rows, {row[0]}]{by_head}"
        )


def _with_heads(y: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    return y if x.dim() == 2 else y.unflatten(1, (x.shape[1], weight.shape[-1]))


def _edge_weights(graph: Graph, edge_weight: Tensor | None, dtype: torch.dtype) -> Tensor | None:
    """The graph's own weights times these."""
    if implies_loops(graph):
        raise ValueError("the loops that gcn_norm adds have no relation; pass it add_self_loops=False")
    own = edge_weights(graph, dtype)
    if edge_weight is None:
        return own
    factor = inputs.one_for_each("edge_weight", edge_weight, graph.num_edges, "edges", graph.device)
    return factor if own is None else factor.to(dtype) * own.to(dtype)
