"""The graph convolution of Morris et al."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import GraphConv as PygGraphConv
from torch_geometric.typing import OptPairTensor, Size

from gcnrt.choice import choose
from gcnrt.nn.bipartite import BipartiteLayer
from gcnrt.nn.edges import REVERSED, broadcast, edges_for_pyg, is_matrix, size_for_pyg
from gcnrt.nn.partitioned import Partitioned
from gcnrt.nn.passthrough import pass_through
from gcnrt.nn.products import LINEAR_REDUCTIONS, add_projection, aggregate_then_project, is_bare
from gcnrt.nn.pyg import EdgeIndex, Edges
from gcnrt.nn.sampled import on_few_rows


class GraphConv(BipartiteLayer, PygGraphConv, replaces=PygGraphConv):
    """y[t] = W_rel aggr(w[e] x[s] for each edge e from s to t) + b + W_root x[t].

    A sum or a mean is taken on the narrower side of W_rel.

    Args:
        kernel, group_size, threads_per_block: as in `gcnrt.aggregate`. The other arguments are PyG's.

    Example:
        >>> y = gcnrt.nn.GraphConv(16, 32)(x, edge_index, edge_weight)
    """

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        aggr: Any = "add",
        bias: bool = True,
        *,
        kernel: str = "auto",
        group_size: int | None = None,
        threads_per_block: int | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs.update(kernel=kernel, group_size=group_size, threads_per_block=threads_per_block)
        super().__init__(in_channels, out_channels, aggr, bias, **kwargs)

    def forward(
        self, x: Tensor | OptPairTensor, edge_index: Edges, edge_weight: Tensor | None = None, size: Size = None
    ) -> Tensor:
        """[..., N, in] features, or those of (sources, targets), and [2, E] edges to [..., targets, out].

        The edges may also be a sparse matrix or a Graph, and the weights are [E]. `size` is (sources, targets).
        """
        if not torch.jit.is_scripting():
            if isinstance(edge_index, Partitioned):
                return edge_index._convolve("graphconv", self, x, weight=edge_weight, size=size)
            if self._uses_kernels_on_pair(x, edge_index):
                return self._convolve(x, edge_index, edge_weight, size)
            size = size_for_pyg(edge_index, size)
            edge_index, edge_weight = edges_for_pyg(edge_index, edge_weight, x)
        return self._pyg_forward(x, edge_index, edge_weight, size)

    def _uses_kernels_on_pair(self, x: Any, edges: Any) -> bool:
        if not super()._uses_kernels_on_pair(x, edges):
            return False
        is_multiplied = isinstance(edges, EdgeIndex) and self.fuse and edges.is_sorted_by_col
        if is_multiplied and (self._reduction() not in LINEAR_REDUCTIONS or self.flow == REVERSED):
            return self._yields("PyG takes a sorted EdgeIndex for a matrix, with other rules for ties and for the flow")
        return True

    def _convolve(self, x: Any, edges: Edges, weight: Tensor | None, size: Size) -> Tensor:
        graph, x, root = self._read(x, edges, broadcast(weight, edges), size, weighted=True)
        reduce, choice, first_wins = self._reduction(), choose(*self._kernel_options), is_matrix(edges)
        lin, root_lin = self.lin_rel, self.lin_root
        if (whole := on_few_rows(graph, x, root, (lin, root_lin), reduce, choice, first_wins)) is not None:
            return self._noted(whole)
        unseen = is_bare(lin)
        y = self._noted(aggregate_then_project(graph, x, lin, reduce, choice, first_wins))
        return y if root is None else add_projection(y, root, root_lin, may_overwrite=unseen)


__getattr__, __dir__ = pass_through(globals())
