"""The step of `conv` in which rows travel along edges, in primitives."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from gcnrt._compat import run_while_tracing
from gcnrt._native import C
from gcnrt.choice import Choice
from gcnrt.graph import Graph, explicit, is_normalized, operator_args, weight_type
from gcnrt.modes import is_eager
from gcnrt.ops import spmm
from gcnrt.ops.primitive import own_rows, wide
from gcnrt.ops.sparse_features import CBSR
from gcnrt.ops.sparse_features.spgemm import spgemm
from gcnrt.ops.ties import Winners
from gcnrt.ops.unused_rows import unused_rows

LINEAR_REDUCTIONS = ("sum", "mean")  # Those that commute with a linear map.


class Propagation:
    """Along which edges rows travel, and how they are reduced. `gcnrt.distributed` has one for a partitioned graph.

    With `first_wins`, the first of tied edges gets a maximum's whole gradient.
    """

    is_partitioned = False  # If it is, there is no `graph`.
    are_rows_saved = False  # Whether PyG's layer too would save its rows for the backward pass.

    def __init__(self, graph: Graph, reduce: str, choice: Choice, first_wins: bool = False) -> None:
        self.graph, self.reduce, self.choice, self.first_wins = graph, reduce, choice, first_wins

    def along(self, graph: Graph) -> "Propagation":
        return Propagation(graph, self.reduce, self.choice, self.first_wins)

    def each(self, x: Tensor, reductions: Sequence[str], reduce: Callable[..., Tensor]) -> list[Tensor]:
        """reduce(propagation, x) for each of several reductions of unweighted rows."""
        return [reduce(Propagation(self.graph, name, self.choice), x) for name in reductions]

    def weight_type(self) -> torch.dtype | None:
        """That of the weights that were given."""
        return weight_type(self.graph)

    def is_normalized(self) -> bool:
        return is_normalized(self.graph)

    def unused(self, transposed: bool) -> Tensor | None:
        """See `unused_rows`."""
        return unused_rows(self.graph, transposed)

    def aggregates_first(self, x: Tensor, weight: Tensor) -> bool:
        """The analyzer's order for a sum of x and an [out, in] weight."""
        if x.layout != torch.strided:
            return False
        width_out, width_in = weight.shape
        if self.is_partitioned or not is_eager():
            return aggregates_first(int(width_in), int(width_out), x.requires_grad)
        graph = self.graph
        counts = graph.num_sources, graph.num_targets, graph.num_edges
        return C.aggregates_first(width_in, width_out, x.requires_grad, *counts)

    def as_sum(self, dtype: torch.dtype) -> spmm.Sum:
        """A sum or a mean of features of this type."""
        is_mean = self.reduce == "mean"
        return spmm.Sum(explicit(self.graph, wide(dtype)) if is_mean else self.graph, is_mean, self.choice)

    def __call__(self, x: Tensor | CBSR, bias: Tensor | None) -> Tensor:
        """[sources, F] to [targets, F]. Sparse features take a sum or a mean."""
        if isinstance(x, CBSR):
            return spgemm(self.as_sum(x.dtype), x.values, x.indices, x.width, bias)
        if self.reduce in LINEAR_REDUCTIONS:
            return self.as_sum(x.dtype).differentiably(x, bias)
        y = self._extreme(x if self.are_rows_saved else own_rows(x))
        return y if bias is None else y + bias

    def _extreme(self, x: Tensor) -> Tensor:
        graph = explicit(self.graph, wide(x.dtype))
        edge_index, sources, targets, weight, *_ = operator_args(graph)
        settings = "none", self.reduce, False, *self.choice
        y = spmm.aggregate(edge_index, sources, targets, x, weight, None, None, *settings)
        if not self.first_wins or not y.requires_grad or graph.num_edges == 0:
            return y
        # The same values again, read from the winning edges so that the gradient goes back along those.
        winners = Winners(edge_index, x, y, weight).first().long()
        edges = winners.clamp(max=graph.num_edges - 1)
        values = x.gather(0, edge_index[0][edges].long())
        values = values if weight is None else (values * weight[edges]).to(x.dtype)
        return torch.where(winners < graph.num_edges, values, 0)


@run_while_tracing
def aggregates_first(width_in: int, width_out: int, wants_grad_x: bool) -> bool:
    """The analyzer's order where the graph's counts are symbolic, or differ between ranks that must agree."""
    return C.aggregates_first(width_in, width_out, wants_grad_x, 0, 0, 0)
