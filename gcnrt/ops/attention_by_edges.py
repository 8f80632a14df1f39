"""Attention spelled out in the edge primitives: for its weights, its higher derivatives and very wide heads."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from gcnrt.ops.edge_product import At, Edges
from gcnrt.ops.primitive import Primitive, register, wide


class Scoring(NamedTuple):
    """How attention weighs an edge. See `gcnrt.attention`."""

    score: str
    scale: float = 1.0
    negative_slope: float = 0.2
    dropout: float = 0.0
    self_loops: bool = False


class Operands(NamedTuple):
    query: Tensor
    key: Tensor
    value: Tensor
    vector: Tensor | None
    edge_key: Tensor | None
    edge_value: Tensor | None
    seed: Tensor | None  # One int64, if there is dropout.


def with_loops(edge_index: Tensor, sources: int, targets: int) -> Tensor:
    """The edges, and then a loop for each node that is both a source and a target."""
    nodes = torch.arange(min(sources, targets), dtype=edge_index.dtype, device=edge_index.device)
    return torch.cat([edge_index, nodes.expand(2, -1)], 1)


def attend_by_edges(edges: Edges, operands: Operands, scoring: Scoring) -> tuple[Tensor, Tensor]:
    """(the result, [edges, heads] weights in float32 or wider). With `self_loops`, `edges` must be `with_loops`."""
    logits = _logits(edges, operands, scoring).to(wide(operands.value.dtype))
    if scoring.self_loops:
        source, target = edges.edge_index[0], edges.edge_index[1]
        given = source.shape[0] - min(edges.sources, edges.targets)
        replaced = (source == target) & (torch.arange(source.shape[0], device=source.device) < given)
        logits = logits.masked_fill(replaced.unsqueeze(1), -torch.inf)
    weights = edges.softmax(logits, "target")
    if scoring.dropout > 0:
        weights = weights * _dropout_factors(operands.seed, *weights.shape, scoring.dropout, weights.dtype)
    factors = At(weights.unsqueeze(2), "edge")
    y = edges.map("mul", _sent(edges, operands.value, operands.edge_value), factors, onto="target")
    return y.to(operands.value.dtype), weights


def _sent(edges: Edges, of_source: Tensor, of_edge: Tensor | None) -> At:
    """A key or a value. Its terms are added before any product, as they may cancel."""
    if of_edge is None:
        return At(of_source, "source")
    return At(edges.map("add", At(of_source.to(wide(of_source.dtype)), "source"), At(of_edge, "edge")), "edge")


def _logits(edges: Edges, operands: Operands, scoring: Scoring) -> Tensor:
    query, key, value, vector, edge_key = operands[:5]
    if scoring.score == "dot":
        logits = edges.map("mul", At(query, "target"), _sent(edges, key, edge_key), contract=True)
        return logits.squeeze(2) * scoring.scale
    dtype = wide(value.dtype)
    query, key = query.to(dtype), key.to(dtype)
    if vector is None:
        joined = edges.map("add", At(query.unsqueeze(1), "target"), At(key.unsqueeze(1), "source")).squeeze(1)
    else:
        joined = edges.map("add", At(query, "target"), At(key, "source"))
    joined = leaky_relu(joined if edge_key is None else joined + edge_key, scoring.negative_slope)
    return joined if vector is None else (joined * vector).sum(2)


class DropoutFactors(Primitive):
    """The factors that the fused kernels apply for this seed."""

    operator = torch.ops.gcnrt.dropout_factors.default

    @staticmethod
    def fake(seed: Tensor, edges: int, heads: int, rate: float, dtype: torch.dtype) -> Tensor:
        return seed.new_empty(edges, heads, dtype=wide(dtype))

    @staticmethod
    def setup_context(ctx: object, inputs: object, output: Tensor) -> None:
        pass

    @staticmethod
    def backward(ctx: object, gradient: Tensor) -> tuple[None, ...]:  # type: ignore[override]
        return None, None, None, None, None

    @staticmethod
    def tangent(ctx: object, saved: object, tangents: object) -> None:
        return None


_dropout_factors = register(DropoutFactors)
