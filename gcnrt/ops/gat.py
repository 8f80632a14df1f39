"""The fused op `gat`: a whole GAT layer."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import is_autocast
from gcnrt._native import C
from gcnrt.choice import Choice, native_choice
from gcnrt.graph import Graph, native_graph
from gcnrt.modes import is_eager
from gcnrt.ops.attention import MOST_HEAD_WIDTH, attend, draw_seed
from gcnrt.ops.attention_primitive import Operands, Scoring
from gcnrt.ops.fused import FusedOp, Tensors, fused, stand_in
from gcnrt.ops.primitive import PLAIN_TENSORS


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
    op, seed = Gat(graph, scoring, choice), draw_seed(x.device) if scoring.dropout > 0 else None
    if (
        is_eager()
        and type(x) in PLAIN_TENSORS
        and type(weight) in PLAIN_TENSORS
        and x.dtype == weight.dtype
        and 0 < att_src.shape[2] <= MOST_HEAD_WIDTH
        and not is_autocast()
    ):
        return fused(op, x, weight, att_src, att_dst, seed, bias)
    return op.decomposed(x, weight, att_src, att_dst, seed, bias)


def score_heads(features: Tensor, vector: Tensor) -> Tensor:
    """A term of GAT's score: [N, heads] from [N, heads, D] features and a [1, heads, D] vector."""
    return (features * vector).sum(-1)


@functools.lru_cache(maxsize=64)
def _native_scoring(scoring: Scoring) -> C.Scoring:
    return C.Scoring(*scoring)


@dataclass(slots=True)
class Gat(FusedOp):
    """Its inputs are x, the weight, att_src, att_dst, the seed of the weights' dropout and the bias."""

    graph: Graph
    scoring: Scoring
    choice: Choice
    native: Any = None  # The three as the extension takes them.

    def forward(self, *inputs: Any) -> tuple[Tensor, Tensors]:
        self.native = native_graph(self.graph), _native_scoring(self.scoring), native_choice(self.choice)
        y, values, scores = C.gat(*self.native, *inputs)
        return y, (*inputs[:5], values, scores)

    def backward(self, grad_y: Tensor, saved: Tensors, wanted: Sequence[bool]) -> Tensors:
        return C.gat_backward(*self.native, grad_y, *saved, wanted)  # type: ignore[call-arg]

    def decomposed(self, *inputs: Any) -> Tensor:
        x, weight, att_src, att_dst, seed, bias = inputs
        value = torch.nn.functional.linear(x, weight).unflatten(1, att_src.shape[1:])
        operands = Operands(score_heads(value, att_dst), score_heads(value, att_src), value, seed=seed)
        y = attend(self.graph, operands, self.scoring, self.choice).flatten(1)
        return y if bias is None else y + bias

    def restored(self, grad_y: Tensor, saved: Tensors) -> Tensors:
        return *saved[:5], stand_in(grad_y, grad_y.shape[1])
