"""The `attention` operator, and its decomposition: for its weights, its higher derivatives and very wide heads."""

from itertools import compress
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from gcnrt.ops.edge_primitives import At, Edges
from gcnrt.ops.fused import gradients_of, is_differentiated
from gcnrt.ops.primitive import Primitive, register, wide, without_derivatives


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
    vector: Tensor | None = None
    edge_key: Tensor | None = None
    edge_value: Tensor | None = None
    seed: Tensor | None = None  # One int64, for dropout. `attend` draws one if it is needed.

    def to(self, dtype: torch.dtype) -> "Operands":
        """One tensor that is both the key and the value stays so only if it has this type already."""
        tensors: list[Any] = [each if each is None or each.dtype == dtype else each.to(dtype) for each in self[:6]]
        return Operands._make([*tensors, self.seed])


def with_loops(edge_index: Tensor, sources: int, targets: int) -> Tensor:
    """The edges, and then a loop for each node that is both a source and a target."""
    nodes = torch.arange(min(sources, targets), dtype=edge_index.dtype, device=edge_index.device)
    return torch.cat([edge_index, nodes.expand(2, -1)], 1)


def decomposed_attention(edges: Edges, operands: Operands, scoring: Scoring) -> tuple[Tensor, Tensor]:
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


def _sent(edges: Edges, at_sources: Tensor, at_edges: Tensor | None) -> At:
    """A key or a value. Its terms are added before they are multiplied, as they may cancel."""
    if at_edges is None:
        return At(at_sources, "source")
    return At(edges.map("add", At(at_sources.to(wide(at_sources.dtype)), "source"), At(at_edges, "edge")), "edge")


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


class Attention(Primitive):
    """It takes the edges, the Operands, the Scoring and the settings, and gives the result and its statistics.

    It has no tangent, because torch.func runs the decomposition.
    """

    operator = torch.ops.gcnrt.attention.default

    @staticmethod
    def fake(edge_index: Tensor, query: Tensor, key: Tensor, value: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
        rows = query.shape[0], value.shape[1]
        return value.new_empty(*rows, value.shape[2]), value.new_empty(*rows, 2, dtype=wide(value.dtype))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
        ctx.save_for_backward(output[1], *inputs[:_TENSORS])
        ctx.mark_non_differentiable(output[1])
        ctx.set_materialize_grads(False)
        ctx.constants, ctx.key_is_value = inputs[_TENSORS:], inputs[2] is inputs[3]

    @staticmethod
    def backward(ctx: Any, grad_y: Tensor | None, _: Any) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        (statistics, edge_index, *operands), wanted = ctx.saved_tensors, ctx.needs_input_grad[1:_TENSORS]

        def again(*tensors: Any) -> Tensor:
            scoring, counts = Scoring(*ctx.constants[:-3]), (tensors[2].shape[0], tensors[0].shape[0])
            scored = with_loops(edge_index, *counts) if scoring.self_loops else edge_index
            return decomposed_attention(Edges(scored, *counts, ctx.constants[-3:]), Operands(*tensors), scoring)[0]

        if grad_y is None:
            grads: list[Tensor | None] = [None] * len(operands)
        elif is_differentiated(grad_y):
            grads = gradients_of(again, operands, wanted, grad_y)
        else:
            others = not ctx.key_is_value, *wanted[3:6]
            found = iter(_attention_backward(grad_y, statistics, others, edge_index, *operands, *ctx.constants))
            query, value, key, *grads = (next(found) if wants else None for wants in (True, True, *others))
            grads = [query, key, value, *grads, None]
        return None, *grads, *[None] * len(ctx.constants)


def _fake_backward(grad_y: Tensor, statistics: Tensor, wanted: list[bool], _: Tensor, *args: Any) -> list[Tensor]:
    dtype = args[2].dtype
    operands = [args[0], args[2], *compress((args[1], *args[3:6]), wanted)]
    return [each.new_empty(each.shape, dtype=wide(dtype) if each.dim() == 2 else dtype) for each in operands]


def _fake_dropout_factors(seed: Tensor, edges: int, heads: int, rate: float, dtype: torch.dtype) -> Tensor:
    return seed.new_empty(edges, heads, dtype=wide(dtype))


_TENSORS = 1 + len(Operands._fields)
attention_operator = register(Attention)
_attention_backward = without_derivatives(torch.ops.gcnrt.attention_backward.default, _fake_backward)
# The factors that the operator applies for a seed.
_dropout_factors = without_derivatives(torch.ops.gcnrt.dropout_factors.default, _fake_dropout_factors)
