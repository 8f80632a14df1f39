"""The graph convolution of Morris et al."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import GraphConv as PygGraphConv
from torch_geometric.typing import OptPairTensor, Size

from gcnrt._compat import members
from gcnrt.nn.edges import REVERSED
from gcnrt.nn.linear_layer import LinearLayer
from gcnrt.nn.linear_maps import Modules, convolve, is_bare
from gcnrt.nn.pyg import EdgeIndex, Edges
from gcnrt.ops import Propagation
from gcnrt.ops.epilogue import NO_EPILOGUE
from gcnrt.ops.propagation import LINEAR_REDUCTIONS
from gcnrt.passthrough import pass_through


class GraphConv(LinearLayer, PygGraphConv, replaces=PygGraphConv):
    """y[t] = W_rel aggr(w[e] x[s] for each edge e from s to t) + b + W_root x[t].

    A sum or a mean is taken on the narrower side of W_rel.

    Args:
        kernel, group_size, threads_per_block: as in `gcnrt.aggregate`. The other arguments are PyG's.

    Example:
        >>> y = gcnrt.nn.GraphConv(16, 32)(x, edge_index, edge_weight)
    """

    def forward(
        self, x: Tensor | OptPairTensor, edge_index: Edges, edge_weight: Tensor | None = None, size: Size = None
    ) -> Tensor:
        """[..., N, in] features, or those of (sources, targets), and [2, E] edges to [..., targets, out].

        The edges may also be a sparse matrix or a Graph, and the weights are [E]. `size` is (sources, targets).
        """
        if not torch.jit.is_scripting():
            return self._forward(x, edge_index, edge_weight, size)
        return self._pyg_forward(x, edge_index, edge_weight, size)

    def _uses_kernels_on_pair(self, x: Any, edges: Any) -> bool:
        if not super()._uses_kernels_on_pair(x, edges):
            return False
        is_multiplied = isinstance(edges, EdgeIndex) and self.fuse and edges.is_sorted_by_col
        if is_multiplied and (self._reduction() not in LINEAR_REDUCTIONS or self.flow == REVERSED):
            return self._yields("PyG takes a sorted EdgeIndex for a matrix, with other rules for ties and for the flow")
        return True

    def _bare_maps(self) -> Modules | None:
        maps = tuple(members(self, "lin_rel", "lin_root"))
        return maps if all(map(is_bare, maps)) else None

    def _convolve(self, propagation: Propagation, x: Tensor, root: Any, bare: Modules = ()) -> Tensor:
        lin, root_lin = members(self, "lin_rel", "lin_root")
        return convolve(propagation, x, lin, root, root_lin, NO_EPILOGUE, bare)


__getattr__, __dir__ = pass_through(globals())
