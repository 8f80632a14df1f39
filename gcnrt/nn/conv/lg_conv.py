"""LightGCN's convolution, of He et al."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import LGConv as PygLGConv

from gcnrt.choice import choose
from gcnrt.nn.edges import is_matrix
from gcnrt.nn.normalized import NormalizingLayer
from gcnrt.nn.passthrough import pass_through
from gcnrt.nn.products import as_messages
from gcnrt.nn.pyg import Edges
from gcnrt.ops import reduce_neighbours


class LGConv(NormalizingLayer, PygLGConv, replaces=PygLGConv):
    """y = D^-1/2 A D^-1/2 x, with no loops added and no parameters.

    Args:
        kernel, group_size, threads_per_block: as in `gcnrt.aggregate`. The other arguments are PyG's.

    Example:
        >>> y = gcnrt.nn.LGConv()(x, edge_index)
    """

    def __init__(
        self,
        normalize: bool = True,
        *,
        kernel: str = "auto",
        group_size: int | None = None,
        threads_per_block: int | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs.update(kernel=kernel, group_size=group_size, threads_per_block=threads_per_block)
        super().__init__(normalize, **kwargs)

    def forward(self, x: Tensor, edge_index: Edges, edge_weight: Tensor | None = None) -> Tensor:
        """[..., N, F] features, [2, E] edges (or a sparse matrix or Graph) and [E] weights to [..., N, F]."""
        if not torch.jit.is_scripting():
            if self._uses_kernels(x, edge_index, self.normalize):
                return self._convolve(x, edge_index, edge_weight)
            edge_index, edge_weight = self._for_pyg(x, edge_index, edge_weight)
        return self._pyg_forward(x, edge_index, edge_weight)

    def _convolve(self, x: Tensor, edges: Edges, weight: Tensor | None) -> Tensor:
        graph = self._gcn_graph(x, edges, weight, False) if self.normalize else self._plain_graph(x, edges, weight)
        reduce, choice, first_wins = self._reduction(), choose(*self._kernel_options), is_matrix(edges)
        return self._noted(reduce_neighbours(graph, as_messages(x, graph), reduce, choice, None, first_wins))


__getattr__, __dir__ = pass_through(globals())
