"""The derivatives of a maximum or a minimum: sums over just the (edge, column) pairs that attained it."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from gcnrt.ops.primitive import Primitive, register, save, total, wide, without_derivatives


class Winners(NamedTuple):
    """A forward call. Edges that tie share the gradient equally."""

    edge_index: Tensor
    inputs: Tensor
    extremes: Tensor
    edge_weight: Tensor | None

    def sum(self, x: Tensor, edge_weight: Tensor | None, transposed: bool) -> Tensor:
        return aggregate_tied(self.edge_index, x, edge_weight, *self._constants(), transposed)

    def dot(self, at_sources: Tensor, at_targets: Tensor) -> Tensor:
        return edge_dot_tied(self.edge_index, at_sources, at_targets, *self._constants())

    def first(self) -> Tensor:
        """[targets, width] int32: the first edge that attained each, or the number of edges if none did."""
        return first_winner(self.edge_index, *self._constants())

    def backward(self, grad_y: Tensor, wants_x: bool, wants_weight: bool) -> tuple[Tensor | None, Tensor | None]:
        share = self._shared(grad_y)
        grad_x = self.sum(share, self.edge_weight, True) if wants_x else None
        return grad_x, self.dot(self.inputs, share) if wants_weight else None

    def jvp(self, tangent_x: Tensor, tangent_weight: Tensor | None) -> Tensor:
        change = self.sum(tangent_x, self.edge_weight, False)
        return self._shared(change if tangent_weight is None else change + self.sum(self.inputs, tangent_weight, False))

    def _shared(self, values: Tensor) -> Tensor:
        """[targets, width] values, each divided by the number of edges that tie there."""
        # Counted in small units, so that a hub's count fits float16.
        units = self.inputs.new_full((1, self.inputs.shape[1]), 1 / 1024).expand_as(self.inputs)
        count = self.sum(units, None, False).to(wide(values.dtype)) * 1024
        # In PyG an extreme of zero also ties with the zero that its result starts from.
        return (values / (count + (self.extremes == 0)).clamp(min=1)).to(values.dtype)

    def _constants(self) -> tuple[Tensor, Tensor, Tensor | None]:
        return (
            self.inputs.detach(),
            self.extremes.detach(),
            None if self.edge_weight is None else self.edge_weight.detach(),
        )


def _restore(saved: Any) -> tuple[Winners, Any, Any]:
    edge_index, first, second, *constants = saved
    return Winners(edge_index, *constants), first, second


class AggregateTied(Primitive):
    operator = torch.ops.gcnrt.aggregate_tied.default

    @staticmethod
    def fake(
        edge_index: Tensor, x: Tensor, weight: Any, inputs: Tensor, extremes: Tensor, tie_weight: Any, transposed: bool
    ) -> Tensor:
        return x.new_empty(inputs.shape if transposed else extremes.shape)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        save(ctx, *inputs[:6])
        ctx.transposed = inputs[6]

    @staticmethod
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        winners, x, weight = _restore(ctx.saved_tensors)
        ends = (grad_y, x) if ctx.transposed else (x, grad_y)
        grad_x = winners.sum(grad_y, weight, not ctx.transposed) if ctx.needs_input_grad[1] else None
        return None, grad_x, winners.dot(*ends) if ctx.needs_input_grad[2] else None, None, None, None, None

    @staticmethod
    def tangent(ctx: Any, saved: Any, tangents: Any) -> Tensor | None:
        winners, x, weight = _restore(saved)
        tangent_weight = None if tangents[2] is None else winners.sum(x, tangents[2], ctx.transposed)
        return total(winners.sum(tangents[1], weight, ctx.transposed), tangent_weight)


class EdgeDotTied(Primitive):
    operator = torch.ops.gcnrt.edge_dot_tied.default

    @staticmethod
    def fake(edge_index: Tensor, at_sources: Tensor, *others: Any) -> Tensor:
        return at_sources.new_empty(edge_index.shape[1], dtype=wide(at_sources.dtype))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        save(ctx, *inputs)

    @staticmethod
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        winners, at_sources, at_targets = _restore(ctx.saved_tensors)
        grad_sources = winners.sum(at_targets, grad_y, True) if ctx.needs_input_grad[1] else None
        grad_targets = winners.sum(at_sources, grad_y, False) if ctx.needs_input_grad[2] else None
        return None, grad_sources, grad_targets, None, None, None

    @staticmethod
    def tangent(ctx: Any, saved: Any, tangents: Any) -> Tensor:
        winners, at_sources, at_targets = _restore(saved)
        return winners.dot(tangents[1], at_targets) + winners.dot(at_sources, tangents[2])


def _fake_first_winner(edge_index: Tensor, inputs: Tensor, extremes: Tensor, tie_weight: Any) -> Tensor:
    return extremes.new_empty(extremes.shape, dtype=torch.int32)


aggregate_tied = register(AggregateTied)
edge_dot_tied = register(EdgeDotTied)
first_winner = without_derivatives(torch.ops.gcnrt.first_winner.default, _fake_first_winner)
