"""`aggregate` where an edge carries a number for each head or feature."""

from typing import Any

from torch import Tensor

from gcnrt.choice import Choice
from gcnrt.graph import edge_weights, implies_loops, inputs
from gcnrt.graph.graph import Graph
from gcnrt.ops.edge_primitives import At, Edges
from gcnrt.ops.edges import common_shape, edge_map, fold, shaped
from gcnrt.ops.primitive import wide


def is_edge_operand(graph: Graph, x: Any, weight: Any) -> bool:
    """Whether these weights are more than one number an edge. [E, 1] is one, unless x is [sources, 1, D]."""
    if x is None:
        return True
    if not isinstance(weight, Tensor) or weight.dim() < 2:
        return False
    if weight.dim() > 2 or weight.shape[1] != 1:
        return True
    return len(x.shape) == 3 and x.shape[1] == 1 and x.shape[0] == graph.num_sources


def aggregate_edge_operand(graph: Graph, x: Tensor | None, values: Tensor, reduce: str, choice: Choice) -> Tensor:
    """The reduction of x[s] * values[e], or of the values alone, each times the graph's own weight."""
    inputs.check_rows("edge_weight", values)
    if values.shape[0] != graph.num_edges:
        raise ValueError(f"edge_weight has shape {list(values.shape)}, but the graph has {graph.num_edges} edges")
    dtype = values.dtype if x is None else x.dtype
    if implies_loops(graph):
        raise ValueError(
            "edge_weight has no values for the loops that gcn_norm added to this graph. "
            "Make them explicit with gcnrt.Graph(edges[0], num_nodes, edges[1]), where edges = graph.edges()"
        )
    own = edge_weights(graph, wide(dtype))
    if own is not None:
        values = values * own.to(wide(dtype)).view(-1, *[1] * (values.dim() - 1))
    if x is None:
        return edge_map(graph, "copy", At(values, "edge"), onto="target", reduce=reduce, choice=choice).to(dtype)
    inputs.check_rows("x", x)
    if values.dim() > x.dim():
        raise ValueError(f"edge_weight has shape {list(values.shape)}, with more dimensions than x's {list(x.shape)}")
    rows, heads = x.shape[1:], values.shape[1]
    if x.dim() == 2 and 1 < heads < rows[0] and rows[0] % heads == 0:
        x = x.unflatten(1, (heads, -1))
    if any([size != 1 and own != 1 and size != own for size, own in zip(values.shape[1:], x.shape[1:], strict=False)]):
        raise ValueError(
            f"edge_weight has rows of shape {list(values.shape[1:])}, which do not fit x's {list(rows)}: "
            "each dimension must equal x's in the same position, or be 1"
        )
    values = shaped(values, (*values.shape, *[1] * (x.dim() - values.dim())))
    shape = common_shape([x.shape[1:], values.shape[1:]])
    edges, (features, factors) = Edges.of(graph, choice), fold([At(x, "source"), At(values, "edge")], shape)
    if reduce in ("max", "min"):
        messages = At(edges.map("mul", features, factors).to(dtype), "edge")
        y = edges.map("copy", messages, onto="target", reducer=reduce)
    else:
        y = edges.map("mul", features, factors, onto="target", reducer=reduce)
    return shaped(y, (y.shape[0], *(shape if len(shape) == len(rows) else rows))).to(dtype)
