"""The simplified graph convolution of Wu et al."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import SGConv as PygSGConv

from gcnrt._compat import is_autocast
from gcnrt._pyg import CACHED_X
from gcnrt.choice import choose
from gcnrt.nn.edges import is_matrix
from gcnrt.nn.normalized import NormalizingLayer
from gcnrt.nn.passthrough import pass_through
from gcnrt.nn.products import LINEAR_REDUCTIONS, as_messages, is_bare, through
from gcnrt.nn.pyg import Edges
from gcnrt.ops import reduce_neighbours
from gcnrt.ops.dense import project
from gcnrt.ops.unused_rows import learns, unused_by_hop, zeroed


class SGConv(NormalizingLayer, PygSGConv, replaces=PygSGConv):
    """y = G^K x W^T + b, where G is GCN's normalised adjacency. It aggregates on the narrower side of W.

    As in PyG, `cached=True` keeps G^K x, and later calls ignore their arguments.

    Args:
        kernel, group_size, threads_per_block: as in `gcnrt.aggregate`. The other arguments are PyG's.

    Example:
        >>> y = gcnrt.nn.SGConv(16, 4, K=2)(x, edge_index)
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        K: int = 1,
        cached: bool = False,
        add_self_loops: bool = True,
        bias: bool = True,
        *,
        kernel: str = "auto",
        group_size: int | None = None,
        threads_per_block: int | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs.update(kernel=kernel, group_size=group_size, threads_per_block=threads_per_block)
        super().__init__(in_channels, out_channels, K, cached, add_self_loops, bias, **kwargs)

    def forward(self, x: Tensor, edge_index: Edges, edge_weight: Tensor | None = None) -> Tensor:
        """[..., N, in] features, [2, E] edges (or a sparse matrix or Graph) and [E] weights to [..., N, out]."""
        if not torch.jit.is_scripting():
            if self._uses_kernels(x, edge_index, True):
                return self._convolve(x, edge_index, edge_weight)
            edge_index, edge_weight = self._for_pyg(x, edge_index, edge_weight)
        return self._pyg_forward(x, edge_index, edge_weight)

    def _convolve(self, x: Tensor, edges: Edges, weight: Tensor | None) -> Tensor:
        lin = self.lin
        if (cached := getattr(self, CACHED_X)) is not None:
            return through(lin, cached.detach())
        if self.K < 1:
            return through(lin, x)
        graph = self._gcn_graph(x, edges, weight, self.add_self_loops)
        reduce, choice, first_wins = self._reduction(), choose(*self._kernel_options), is_matrix(edges)
        x = as_messages(x, graph)
        commutes = not self.cached and reduce in LINEAR_REDUCTIONS and is_bare(lin) and not is_autocast()
        projects_first = commutes and lin.weight.shape[0] < lin.weight.shape[1]
        if projects_first:
            x = project(zeroed(x, unused_by_hop(graph, self.K)[-1]) if learns(lin.weight) else x, lin.weight)
        for step in range(1, self.K + 1):
            bias = lin.bias if projects_first and step == self.K else None
            x = reduce_neighbours(graph, x, reduce, choice, bias, first_wins)
        if self.cached:
            setattr(self, CACHED_X, x)
        return self._noted(x if projects_first else through(lin, x))


__getattr__, __dir__ = pass_through(globals())
