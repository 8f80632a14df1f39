"""A whole GAT layer. In eager code it is one autograd node, and one call into C++ each way."""

import functools
from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import is_autocast
from gcnrt._native import C
from gcnrt.choice import Choice, native_choice
from gcnrt.graph import edge_list, native_graph
from gcnrt.graph.graph import Graph
from gcnrt.modes import is_eager
from gcnrt.ops.attention import MOST_HEAD_WIDTH, attend, draw_seed
from gcnrt.ops.attention_by_edges import Operands, Scoring
from gcnrt.ops.fused import gradients_of
from gcnrt.ops.fused_attention import needs_spelling_out, spelled_out
from gcnrt.ops.primitive import PLAIN_TENSORS, bare_apply


def gat(
    graph: Graph,
    x: Tensor,
    weight: Tensor,
    att_src: Tensor,
    att_dst: Tensor,
    bias: Tensor | None,
    scoring: Scoring,
    choice: Choice,
) -> Tensor:
    """[N, heads * D] from x [N, in], a [heads * D, in] weight, [1, heads, D] vectors and a [heads * D] bias."""
    if (
        is_eager()
        and type(x) in PLAIN_TENSORS
        and type(weight) in PLAIN_TENSORS
        and x.dtype == weight.dtype
        and 0 < att_src.shape[2] <= MOST_HEAD_WIDTH
        and not is_autocast()
    ):
        return _fused(x, weight, att_src, att_dst, bias, graph, scoring, choice)
    y = attend(graph, *_project(x, weight, att_src, att_dst), scoring, choice).flatten(1)
    return y if bias is None else y + bias


def _project(x: Tensor, weight: Tensor, att_src: Tensor, att_dst: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """(query, key, value)"""
    value = torch.nn.functional.linear(x, weight).unflatten(1, att_src.shape[1:])
    return (value * att_dst).sum(2), (value * att_src).sum(2), value


@functools.lru_cache(maxsize=64)
def _native_scoring(scoring: Scoring) -> C.Scoring:
    return C.Scoring(*scoring)


class Gat(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *args: Any) -> Tensor:
        x, weight, att_src, att_dst, bias, graph, scoring, choice = args
        seed, native = draw_seed(scoring, x.device), native_graph(graph)
        ctx.call = graph, scoring, choice, native
        y, values, scores = C.gat(
            native, x, weight, att_src, att_dst, bias, seed, _native_scoring(scoring), native_choice(choice)
        )
        ctx.save_for_backward(x, weight, att_src, att_dst, seed, values, scores)
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        (graph, scoring, choice, native), saved, wanted = ctx.call, ctx.saved_tensors, ctx.needs_input_grad
        if is_eager() and not needs_spelling_out(gradient):
            *gradients, of_bias = C.gat_backward(  # type: ignore[call-arg]  # mypy cannot count `saved`.
                native, gradient, *saved, _native_scoring(scoring), wanted[0], wanted[1], native_choice(choice)
            )
            return *gradients, of_bias if wanted[4] else None, None, None, None

        def layer(*tensors: Tensor) -> Tensor:
            operands = Operands(*_project(*tensors), None, None, None, saved[4])
            return spelled_out(edge_list(graph), operands, scoring, choice[:3]).flatten(1)

        gradients = gradients_of(layer, saved[:4], wanted[:4], gradient) if any(wanted[:4]) else [None] * 4
        return *gradients, gradient.sum(0) if wanted[4] else None, None, None, None


_fused = bare_apply(Gat)
