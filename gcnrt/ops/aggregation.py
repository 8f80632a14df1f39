"""Aggregation as callers see it: dense or sparse features, any weights and any reduction."""

import torch
from torch import Tensor

from gcnrt.choice import choose
from gcnrt.graph import inputs, scaled
from gcnrt.graph.graph import Graph, check_graph
from gcnrt.graph.weights import current
from gcnrt.mx import Quantized
from gcnrt.ops.conv import conv
from gcnrt.ops.edge_operands import aggregate_edge_operand, is_edge_operand
from gcnrt.ops.low_precision import aggregate_quantized
from gcnrt.ops.primitive import wide
from gcnrt.ops.propagation import LINEAR_REDUCTIONS, Propagation
from gcnrt.ops.sparse_features import CBSR

REDUCTIONS = ("sum", "mean", "max", "min")


def aggregate(
    graph: Graph,
    x: Tensor | CBSR | Quantized | None,
    edge_weight: Tensor | None = None,
    reduce: str = "sum",
    kernel: str = "auto",
    group_size: int | None = None,
    threads_per_block: int | None = None,
) -> Tensor:
    """y[t] = reduce over the edges e from s to t of weight[e] * x[s]. A node with no edge gets zeros.

    Args:
        graph: the edges, with any weights of their own.
        x: [sources, F], [sources] or [..., sources, F], in float32, float64, float16 or bfloat16.
            Or `gcnrt.maxk`'s sparse features, or an `mx.Quantized` [sources, F], which gives float32.
            None reduces `edge_weight` alone, of any shape [E, ...].
        edge_weight: [E] in the order of the graph's edges. It multiplies the graph's own weights. With more
            dimensions it holds a weight for each head or feature, and x is [sources, ...]: x [S, H, D] takes [E, H],
            [E, H, 1], [E, 1, D] or [E, H, D], and x [S, F] takes [E, F], or [E, H] for H equal blocks of columns.
        reduce: "sum", "mean" (over the number of edges), "max" or "min".
        kernel: "auto", "sag", "sag_push", "spmm", "spmm_tc" or "cusparse". A forced kernel runs or raises.
        group_size: the most neighbours that are summed as one group.
        threads_per_block: a multiple of 32 up to 1024. The CPU ignores it.

    Returns:
        x's shape and type, with targets in place of sources. Sums are kept in float32 or wider.

    Example:
        >>> graph = gcnrt.Graph(torch.tensor([[0, 1], [2, 2]]))
        >>> gcnrt.aggregate(graph, torch.tensor([[1.0], [10.0], [100.0]]), reduce="mean")
        tensor([[0.0000], [0.0000], [5.5000]])
    """
    check_graph(graph)
    if not isinstance(x, (Tensor, CBSR, Quantized)) and (x is not None or edge_weight is None):
        raise TypeError(f"x is a {type(x).__name__}, but must be a tensor, a CBSR or an mx.Quantized")
    reduce = "sum" if reduce == "add" else reduce
    inputs.check_one_of("reduce", reduce, REDUCTIONS)
    choice = choose(kernel, group_size, threads_per_block)
    graph = current(graph)
    if isinstance(x, Quantized):
        if edge_weight is None and reduce in LINEAR_REDUCTIONS:
            return aggregate_quantized(x, Propagation(graph, reduce, choice).as_sum(torch.float32))
        x = x.dequantize()
    if edge_weight is not None and is_edge_operand(graph, x, edge_weight):
        return aggregate_edge_operand(graph, x.to_dense() if isinstance(x, CBSR) else x, edge_weight, reduce, choice)
    assert x is not None
    if edge_weight is not None:
        factor = inputs.one_for_each("edge_weight", edge_weight, graph.num_edges, "edges", graph.device)
        graph = scaled(graph, factor, reduce, wide(x.dtype))
    return conv(Propagation(graph, reduce, choice), x)
