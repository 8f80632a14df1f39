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
from gcnrt.ops.epilogue import NO_EPILOGUE, Epilogue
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
    residual: Tensor | None = None,
    epilogue: Epilogue = NO_EPILOGUE,
) -> Tensor:
    """epilogue(attention + bias + residual): [N, heads * D].

    It takes x [N, in], a [heads * D, in] weight, [1, heads, D] vectors and a [heads * D] bias.
    """
    op, seed = Gat(graph, scoring, choice, epilogue), draw_seed(x.device) if scoring.dropout > 0 else None
    if (
        is_eager()
        and type(x) in PLAIN_TENSORS
        and type(weight) in PLAIN_TENSORS
        and x.dtype == weight.dtype
        and 0 < att_src.shape[2] <= MOST_HEAD_WIDTH
        and not is_autocast()
        and (residual is None or _fits(residual, x, weight))
    ):
        return fused(op, x, weight, att_src, att_dst, seed, bias, residual)
    return op.decomposed(x, weight, att_src, att_dst, seed, bias, residual)


def score_heads(features: Tensor, vector: Tensor) -> Tensor:
    """A term of GAT's score: [N, heads] from [N, heads, D] features and a [1, heads, D] vector."""
    return (features * vector).sum(-1)


def _fits(residual: Tensor, x: Tensor, weight: Tensor) -> bool:
    """Whether adding it would neither broadcast nor promote."""
    is_plain = type(residual) in PLAIN_TENSORS and residual.layout == torch.strided
    return is_plain and residual.dtype == x.dtype and residual.shape == (x.shape[0], weight.shape[0])


@functools.lru_cache(maxsize=64)
def _native_scoring(scoring: Scoring) -> C.Scoring:
    return C.Scoring(*scoring)


@dataclass(slots=True)
class Gat(FusedOp):
    """Its inputs are x, the weight, att_src, att_dst, the seed of the weights' dropout, the bias and the residual."""

    graph: Graph
    scoring: Scoring
    choice: Choice
    epilogue: Epilogue
    native: Any = None  # The first three as the extension takes them.

    def forward(self, *inputs: Any) -> tuple[Tensor, Tensors]:
        x, weight, att_src, att_dst, seed, bias, residual = inputs
        graph, scoring, choice = native_graph(self.graph), _native_scoring(self.scoring), native_choice(self.choice)
        self.native, epilogue = (graph, scoring, choice), self.epilogue
        keep = epilogue.draw(x, x.shape[0], weight.shape[0]) if epilogue.dropout else None
        ending = epilogue.native(bias, residual, keep)
        y, values, scores = C.gat(graph, scoring, choice, x, weight, att_src, att_dst, seed, ending)
        return y, (x, weight, att_src, att_dst, seed, values, scores, epilogue.saved(y, keep))

    def backward(self, grad_y: Tensor, saved: Tensors, wanted: Sequence[bool]) -> Tensors:
        ending = self.epilogue.native_backward(saved[-1])
        return C.gat_backward(*self.native, grad_y, *saved[:-1], *ending, wanted)  # type: ignore[call-arg]

    def decomposed(self, *inputs: Any) -> Tensor:
        x, weight, att_src, att_dst, seed, bias, residual, *saved = inputs
        value = torch.nn.functional.linear(x, weight).unflatten(1, att_src.shape[1:])
        operands = Operands(score_heads(value, att_dst), score_heads(value, att_src), value, seed=seed)
        y = attend(self.graph, operands, self.scoring, self.choice).flatten(1)
        y = y if bias is None else y + bias
        y = y if residual is None else y + residual
        return self.epilogue.again(y, saved[0]) if saved and saved[0] is not None else self.epilogue(y)

    def restored(self, grad_y: Tensor, saved: Tensors) -> Tensors:
        return *saved[:5], stand_in(grad_y, grad_y.shape[1]), stand_in(grad_y, *grad_y.shape), saved[-1]
