"""The graph convolution of Kipf and Welling."""

from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import CHILDREN
from gcnrt.choice import choose
from gcnrt.graph.guessing import ahead_of_checks
from gcnrt.modes import is_eager
from gcnrt.nn.edges import is_matrix
from gcnrt.nn.normalized import NormalizingLayer
from gcnrt.nn.partitioned import Partitioned
from gcnrt.nn.passthrough import pass_through
from gcnrt.nn.products import is_bare, project_then_aggregate
from gcnrt.nn.pyg import HAS_PYG, Edges

if HAS_PYG:
    from torch_geometric.nn import GCNConv as PygGCNConv
else:
    from gcnrt.nn.without_pyg import BareGCNConv as PygGCNConv


class GCNConv(NormalizingLayer, PygGCNConv, replaces=PygGCNConv):
    """y = D^-1/2 (A + I) D^-1/2 x W^T + b, where D holds the weighted in-degrees of A + I.

    It aggregates on the narrower side of W, and works without PyG. The graph of an `edge_index` is built once with
    or without `cached=True`, which here as in PyG means that every graph after the first is ignored.

    Args:
        kernel, group_size, threads_per_block: as in `gcnrt.aggregate`. The other arguments are PyG's.

    Example:
        >>> y = gcnrt.nn.GCNConv(16, 32)(x, edge_index)
    """

    _takes_sparse_features = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        improved: bool = False,
        cached: bool = False,
        add_self_loops: bool | None = None,
        normalize: bool = True,
        bias: bool = True,
        *,
        kernel: str = "auto",
        group_size: int | None = None,
        threads_per_block: int | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs.update(kernel=kernel, group_size=group_size, threads_per_block=threads_per_block)
        super().__init__(in_channels, out_channels, improved, cached, add_self_loops, normalize, bias, **kwargs)

    def forward(self, x: Tensor, edge_index: Edges, edge_weight: Tensor | None = None) -> Tensor:
        """[..., N, in] features, [2, E] edges (or a sparse matrix or Graph) and [E] weights to [..., N, out]."""
        if not torch.jit.is_scripting():
            if isinstance(edge_index, Partitioned):
                return edge_index._convolve("gcn", self, x, weight=edge_weight)
            if self._uses_kernels(x, edge_index, self.normalize):
                if is_eager() and not self.cached and is_bare(self.__dict__[CHILDREN].get("lin")):
                    return ahead_of_checks(self._convolve, x, edge_index, edge_weight)
                return self._convolve(x, edge_index, edge_weight)
            edge_index, edge_weight = self._for_pyg(x, edge_index, edge_weight)
        return self._pyg_forward(x, edge_index, edge_weight)

    def _convolve(self, x: Tensor, edges: Edges, weight: Tensor | None) -> Tensor:
        graph = self._cached_graph(x, edges, weight, self.improved)
        reduce, choice, first_wins = self._reduction(), choose(*self._kernel_options), is_matrix(edges)
        return self._noted(project_then_aggregate(graph, x, self.lin, self.bias, reduce, choice, first_wins))


__getattr__, __dir__ = pass_through(globals())
