"""The derivatives of a maximum or a minimum: sums over just the (edge, column) pairs that attained it."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from gcnrt.ops.primitive import Bilinear, register, wide, without_derivatives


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


class AggregateTied(Bilinear):
    operator, factors = torch.ops.gcnrt.aggregate_tied.default, (1, 2)

    @staticmethod
    def fake(
        edge_index: Tensor, x: Tensor, weight: Any, inputs: Tensor, extremes: Tensor, tie_weight: Any, transposed: bool
    ) -> Tensor:
        return x.new_empty(inputs.shape if transposed else extremes.shape)

    @staticmethod
    def gradient(is_x: bool, grad_y: Tensor, edge_index: Tensor, x: Tensor, weight: Any, *others: Any) -> Tensor:
        winners, transposed = Winners(edge_index, *others[:3]), others[3]
        if is_x:
            return winners.sum(grad_y, weight, not transposed)
        return winners.dot(grad_y, x) if transposed else winners.dot(x, grad_y)


class EdgeDotTied(Bilinear):
    operator, factors = torch.ops.gcnrt.edge_dot_tied.default, (1, 2)

    @staticmethod
    def fake(edge_index: Tensor, at_sources: Tensor, *others: Any) -> Tensor:
        return at_sources.new_empty(edge_index.shape[1], dtype=wide(at_sources.dtype))

    @staticmethod
    def gradient(is_sources: bool, grad_y: Tensor, *args: Any) -> Tensor:
        edge_index, at_sources, at_targets, *constants = args
        return Winners(edge_index, *constants).sum(at_targets if is_sources else at_sources, grad_y, is_sources)


def _fake_first_winner(edge_index: Tensor, inputs: Tensor, extremes: Tensor, tie_weight: Any) -> Tensor:
    return extremes.new_empty(extremes.shape, dtype=torch.int32)


aggregate_tied = register(AggregateTied)
edge_dot_tied = register(EdgeDotTied)
first_winner = without_derivatives(torch.ops.gcnrt.first_winner.default, _fake_first_winner)
