"""Attention as callers see it: checked arguments, and heads of any width."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from gcnrt._native import C
from gcnrt.choice import Choice, choose
from gcnrt.graph import edge_list, inputs, kept
from gcnrt.graph.graph import Graph, check_graph
from gcnrt.modes import is_transforming
from gcnrt.ops.attention_primitive import Operands, Scoring, attention_operator, decomposed_attention, with_loops
from gcnrt.ops.edge_primitives import Edges

SCORES = ("additive", "gatv2", "dot")
MOST_HEAD_WIDTH: int = C.most_head_width  # Of the fused kernels.


def attention(
    graph: Graph,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score: str = "dot",
    *,
    vector: Tensor | None = None,
    scale: float | None = None,
    negative_slope: float = 0.2,
    edge_key: Tensor | None = None,
    edge_value: Tensor | None = None,
    dropout: float = 0.0,
    self_loops: bool = False,
    return_weights: bool = False,
    kernel: str = "auto",
    group_size: int | None = None,
    threads_per_block: int | None = None,
) -> Any:
    """y[t] = sum over the edges e from s to t of softmax(score(e)) * (value[s] + edge_value[e]), for each head.

    One kernel scores, normalises and sums, and neither it nor its gradient keeps anything for an edge. A node with no
    edge gets zeros. With q = query[t] and k = key[s] + edge_key[e], the scores are:

        "additive"   leaky_relu(q + k)            query [T, H],    key [S, H],    edge_key [E, H]      (GAT)
        "gatv2"      vector . leaky_relu(q + k)   query [T, H, D], key [S, H, D], edge_key [E, H, D], vector [H, D]
        "dot"        scale * q . k                query [T, H, D], key [S, H, D], edge_key [E, H, D]

    Args:
        graph: edges from S sources to T targets. Its weights, and the loops that `gcn_norm` implies, play no part.
        value, edge_value: [S, H, V] and [E, H, V].
        scale: for "dot"; D ** -0.5 by default.
        dropout: the share of weights to drop, with torch's generator. Pass 0 when evaluating.
        self_loops: replace the graph's own loops by one for each of the first L = min(S, T) nodes. What has a row for
            each edge then has E + L rows, with the loops' last.
        return_weights: also return the [E, H] weights after dropout, with gradients. This runs separate kernels.
        kernel: "auto", "sag", "spmm" or "spmm_tc". The other settings are `aggregate`'s.

    Returns:
        [T, H, V] in the widest type of the operands that have a D or a V, or that and the weights.

    Example:
        >>> q, k, v = projection(x).view(-1, 3, heads, 16).unbind(1)
        >>> y = gcnrt.attention(graph, q, k, v, dropout=0.1 if training else 0.0)
    """
    check_graph(graph)
    inputs.check_one_of("score", score, SCORES)
    for name, number in (
        ("scale", 1 if scale is None else scale),
        ("negative_slope", negative_slope),
        ("dropout", dropout),
    ):
        if number is None or isinstance(number, Tensor):
            raise TypeError(
                f"{name} is {type(number).__name__}, but must be a number. Multiply the query by a learned scale"
            )
    if scale is not None and score != "dot":
        raise ValueError(f"scale belongs to the score 'dot', and this is {score!r}")
    if not 0 <= dropout <= 1:
        raise ValueError(f"dropout is {dropout}, but must be from 0 to 1")
    if (vector is None) == (score == "gatv2"):
        raise ValueError("the score 'gatv2' needs a `vector` of shape [heads, width], and no other score takes one")
    operands = Operands(query, key, value, vector, edge_key, edge_value)
    _check_shapes(graph, score, self_loops, operands)
    scale = max(key.shape[-1], 1) ** -0.5 if scale is None else scale
    scoring = Scoring(score, float(scale), float(negative_slope), float(dropout), bool(self_loops))
    choice = choose(kernel, group_size, threads_per_block)
    return (attend_with_weights if return_weights else attend)(graph, operands, scoring, choice)


def attend(graph: Graph, operands: Operands, scoring: Scoring, choice: Choice) -> Tensor:
    """`attention` for layers."""
    query, key, value = operands[:3]
    widths = value.shape[2], value.shape[2] if scoring.score == "additive" else key.shape[2]
    if is_transforming() or max(widths) > MOST_HEAD_WIDTH or min(*widths, value.shape[1]) == 0:
        return attend_with_weights(graph, operands, scoring, choice)[0]
    if value.shape[0] != graph.num_sources or query.shape[0] != graph.num_targets:  # The operator counts their rows.
        _check_shapes(graph, scoring.score, scoring.self_loops, operands)
    *tensors, seed = _prepared(operands, scoring)
    if widths[0] != widths[1]:  # Columns of zeros change no score and no other column.
        tensors = [each if each is None else pad(each, (0, max(widths) - each.shape[-1])) for each in tensors]
    y = attention_operator(edge_list(graph), *tensors, seed, *scoring, *choice[:3])[0]
    return y if widths[0] >= widths[1] else y[..., : widths[0]].contiguous()


def attend_with_weights(graph: Graph, operands: Operands, scoring: Scoring, choice: Choice) -> tuple[Tensor, Tensor]:
    """`attend`, and the weights."""
    if scoring.self_loops:
        edge_index, counts = edge_list(graph), (graph.num_sources, graph.num_targets)
        graph = kept(graph, "with loops", lambda: Graph(with_loops(edge_index, *counts), counts))
    y, weights = decomposed_attention(Edges.of(graph, choice), Operands(*_prepared(operands, scoring)), scoring)
    return y, weights.to(y.dtype)


def draw_seed(device: torch.device) -> Tensor:
    return torch.randint(1 << 62, (1,), device=device)


def _prepared(operands: Operands, scoring: Scoring) -> list[Any]:
    """With one type for all that has a head's columns, and a seed if one is needed."""
    *given, seed = operands
    dtype = operands.value.dtype
    for each in given:
        if each is not None and each.dtype != dtype and each.dim() == 3:
            dtype = torch.promote_types(dtype, each.dtype)
    tensors = [each if each is None or each.dtype == dtype or each.dim() < 3 else each.to(dtype) for each in given]
    return [*tensors, draw_seed(operands.value.device) if seed is None and scoring.dropout > 0 else seed]


def _check_shapes(graph: Graph, score: str, self_loops: bool, operands: Operands) -> None:
    query, key, value = operands[:3]
    for name, rows in (("query", query), ("key", key), ("value", value)):
        inputs.check_rows(name, rows)
    if value.dim() != 3:
        raise ValueError(f"value has shape {list(value.shape)}, but must be [sources, heads, width]")
    sources, targets, heads = graph.num_sources, graph.num_targets, value.shape[1]
    edges = graph.num_edges + (min(sources, targets) if self_loops else 0)
    keys, values = (heads,) if score == "additive" else (heads, key.shape[-1]), tuple(value.shape[1:])
    shapes = (targets, *keys), (sources, *keys), (sources, *values), keys, (edges, *keys), (edges, *values)
    for name, tensor, shape in zip(Operands._fields, operands, shapes, strict=False):
        if tensor is None:
            continue
        inputs.check_rows(name, tensor)
        if tuple(tensor.shape) != shape:
            is_short = name in ("query", "key", "value") and tensor.shape[0] < shape[0]
            raise (IndexError if is_short else ValueError)(
                f"{name} has shape {list(tensor.shape)}, but must have {list(shape)} for the score {score!r} on "
                f"{sources} sources, {targets} targets and {edges} edges{', added loops included' * self_loops}"
            )
