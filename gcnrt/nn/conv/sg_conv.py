"""The simplified graph convolution of Wu et al."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import SGConv as PygSGConv

from gcnrt._pyg import CACHED_X
from gcnrt.nn.linear_maps import as_messages, is_bare, through, unshared
from gcnrt.nn.normalized import MultiHopLayer
from gcnrt.nn.pyg import Edges
from gcnrt.ops import Propagation, conv
from gcnrt.ops.dense import project
from gcnrt.ops.unused_rows import learns, unused_by_hop, zeroed
from gcnrt.passthrough import pass_through


class SGConv(MultiHopLayer, PygSGConv, replaces=PygSGConv):
    """y = G^K x W^T + b, where G is GCN's normalised adjacency. It aggregates on the narrower side of W.

    As in PyG, `cached=True` keeps G^K x, and later calls ignore their arguments.

    Args:
        kernel, group_size, threads_per_block: as in `gcnrt.aggregate`. The other arguments are PyG's.

    Example:
        >>> y = gcnrt.nn.SGConv(16, 4, K=2)(x, edge_index)
    """

    def forward(self, x: Tensor, edge_index: Edges, edge_weight: Tensor | None = None) -> Tensor:
        """[..., N, in] features, [2, E] edges (or a sparse matrix or Graph) and [E] weights to [..., N, out]."""
        if not torch.jit.is_scripting():
            return self._forward(x, edge_index, edge_weight)
        return self._pyg_forward(x, edge_index, edge_weight)

    def _normalization(self) -> tuple[bool, bool]:
        return self.add_self_loops, False

    def _forward(self, *args: Any, **kwargs: Any) -> Tensor:
        cached = getattr(self, CACHED_X)
        return super()._forward(*args, **kwargs) if cached is None else through(self.lin, cached.detach())

    def _convolve(self, propagation: Propagation, x: Tensor, root: Any) -> Tensor:
        lin = self.lin
        if self.K < 1:
            return through(lin, x)
        x = as_messages(x, propagation)
        projects_first = not self.cached and is_bare(lin) and self._projects_first(propagation, x, lin.weight)
        if projects_first:
            unused = unused_by_hop(propagation.graph, self.K)[-1] if learns(lin.weight) else None
            x = project(unshared(x) if unused is None else zeroed(x, unused), lin.weight)
        for step in range(1, self.K + 1):
            x = conv(propagation, x, bias=lin.bias if projects_first and step == self.K else None)
        if self.cached:
            setattr(self, CACHED_X, x)
        return x if projects_first else through(lin, x)


__getattr__, __dir__ = pass_through(globals())
