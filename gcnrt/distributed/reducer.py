"""What aggregation over one part needs: its halo, its weights and its splits."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gcnrt.distributed.halo import Halo
from gcnrt.distributed.splits import Split, by_source, by_target
from gcnrt.graph import Graph, inputs
from gcnrt.graph.normalization import Recipe, normalize
from gcnrt.ops.primitive import wide
from gcnrt.ops.propagation import LINEAR_REDUCTIONS


class Reducer:
    """Every method is collective, and takes the same steps on all ranks whatever their parts hold.

    `halo` is None if no edge of the whole graph is cut.
    """

    def __init__(self, edge_index: Tensor, nodes: int, halo_nodes: int, weight: Tensor | None, halo: Halo | None):
        self.edge_index, self.nodes, self.halo_nodes = edge_index, nodes, halo_nodes
        self.weight, self.halo = weight, halo
        self._kept: dict[Any, Any] = {}

    def with_halo(self, x: Tensor, exactly: bool = False) -> Tensor:
        if self.halo is None:
            return x
        rows = self.halo.send(x.unsqueeze(-1).flatten(1), exactly)[1]()
        return torch.cat([x, rows.view(len(rows), *x.shape[1:])])

    def weights(self, factor: Tensor | None, dtype: torch.dtype) -> Tensor | None:
        """The graph's own times those of a call."""
        if factor is None:
            return None if self.weight is None else self.weight.to(dtype)
        edges = self.edge_index.shape[1]
        factor = inputs.one_for_each("edge_weight", factor, edges, "edges of this part", self.edge_index.device)
        return factor.to(dtype) if self.weight is None else factor.to(dtype) * self.weight

    def split(
        self, reduce: str, dtype: torch.dtype, factor: Tensor | None, weighted: bool, recipe: Recipe | None = None
    ) -> Split:
        """Weighted for this reduction. `weighted` is False for a layer that ignores the graph's weights."""

        def build() -> Split:
            return self._weigh(reduce, wide(dtype), self.weights(factor, wide(dtype)) if weighted else None, recipe)

        return self._remember((reduce, wide(dtype), weighted, recipe), build) if factor is None else build()

    def unweighted(self, divide: Callable[[Tensor, int, int], Split]) -> Split:
        return self._remember(divide, lambda: divide(self.edge_index, self.nodes, self.halo_nodes))

    def whole(self) -> Graph:
        """All the edges without weights, for the rows of `with_halo`."""
        return self._remember("whole", lambda: Graph(self.edge_index, (self.nodes + self.halo_nodes, self.nodes)))

    def unused(self, transposed: bool) -> Tensor | None:
        """The mask of this rank's targets, or sources, that have no edge in any part. None if there is none."""

        def build() -> Tensor | None:
            ids = self.edge_index[0 if transposed else 1].long()
            unused = ids.new_ones(self.nodes + self.halo_nodes, 1, dtype=torch.bool).index_fill_(0, ids, False)
            if transposed and self.halo is not None:
                unused.index_fill_(0, self.halo.sent.long(), False)
            return unused[: self.nodes] if unused[: self.nodes].any() else None

        return self._remember(("unused", transposed), build)

    def _remember(self, key: Any, build: Callable[[], Any]) -> Any:
        if key not in self._kept:
            with torch.inference_mode(False):  # A later backward pass may save it.
                self._kept[key] = build()
        return self._kept[key]

    def _weigh(self, reduce: str, dtype: torch.dtype, weight: Tensor | None, recipe: Recipe | None) -> Split:
        if recipe is None and reduce != "mean":
            return self.unweighted(by_source if reduce in LINEAR_REDUCTIONS else by_target).weighted(weight)
        edge_index, nodes = self.edge_index, self.nodes
        weight = edge_index.new_ones(edge_index.shape[1], dtype=dtype) if weight is None else weight
        if recipe is None:
            return self.unweighted(by_source).weighted(weight / edge_index[1].bincount()[edge_index[1]])
        # A node's edges are all in its own part, so that part knows its degree, and tells those that need it.
        weight, loop_weight, kept, added = normalize(
            edge_index, nodes + self.halo_nodes, weight, recipe, lambda scale: self.with_halo(scale[:nodes], True)
        )
        if reduce == "sum":
            return self.unweighted(by_source).weighted(weight, None if loop_weight is None else loop_weight[:nodes])
        if loop_weight is not None:
            assert kept is not None and added is not None
            loops = added[:nodes].nonzero().flatten()
            edge_index = torch.cat([edge_index[:, kept], loops.int().expand(2, -1)], 1)
            weight = torch.cat([weight[kept], loop_weight[loops]])
        return by_target(edge_index, nodes, self.halo_nodes).weighted(weight)
