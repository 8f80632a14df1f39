"""Approximate personalised PageRank propagation, of Gasteiger et al."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import APPNP as PygAPPNP

from gcnrt.graph.weights import map_weights, with_stored_weights
from gcnrt.nn.blending import add_scaled
from gcnrt.nn.linear_maps import as_messages
from gcnrt.nn.normalized import MultiHopLayer
from gcnrt.nn.pyg import Edges
from gcnrt.ops import Propagation, conv
from gcnrt.ops.primitive import wide
from gcnrt.passthrough import pass_through


class APPNP(MultiHopLayer, PygAPPNP, replaces=PygAPPNP):
    """K steps of y = (1 - alpha) G y + alpha x from y = x, where G is GCN's normalised adjacency.

    In training, each step applies `dropout` to the weights that the step before it left.

    Args:
        kernel, group_size, threads_per_block: as in `gcnrt.aggregate`. The other arguments are PyG's.

    Example:
        >>> y = gcnrt.nn.APPNP(K=10, alpha=0.1)(x, edge_index)
    """

    def forward(self, x: Tensor, edge_index: Edges, edge_weight: Tensor | None = None) -> Tensor:
        """[..., N, F] features, [2, E] edges (or a sparse matrix or Graph) and [E] weights to [..., N, F]."""
        if not torch.jit.is_scripting():
            return self._forward(x, edge_index, edge_weight)
        return self._pyg_forward(x, edge_index, edge_weight)

    def _convolve(self, propagation: Propagation, x: Tensor, root: Any) -> Tensor:
        if self.K < 1:
            return x
        y = x = as_messages(x, propagation)
        drops, teleported = self.training and self.dropout > 0, x * self.alpha
        if drops and propagation.is_partitioned:
            raise ValueError("APPNP cannot drop the edges of a PartitionedGraph; make it with dropout=0")
        graph = with_stored_weights(propagation.graph, propagation.reduce, wide(x.dtype)) if drops else None
        for _ in range(self.K):
            if graph is not None:  # One draw, so that a seed gives PyG's masks on a graph that had no loop.
                graph = map_weights(graph, lambda weights: torch.nn.functional.dropout(weights, self.dropout))
                propagation = propagation.along(graph)
            y = add_scaled(teleported, conv(propagation, y), 1 - self.alpha)
        return y


__getattr__, __dir__ = pass_through(globals())
