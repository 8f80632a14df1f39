"""The topology adaptive convolution of Du et al."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import TAGConv as PygTAGConv

from gcnrt._compat import is_autocast
from gcnrt.choice import choose
from gcnrt.nn.edges import is_matrix
from gcnrt.nn.normalized import NormalizingLayer
from gcnrt.nn.passthrough import pass_through
from gcnrt.nn.products import LINEAR_REDUCTIONS, add_projection, as_messages, is_bare
from gcnrt.nn.pyg import Edges
from gcnrt.ops import reduce_neighbours
from gcnrt.ops.unused_rows import unused_by_hop, zeroed


class TAGConv(NormalizingLayer, PygTAGConv, replaces=PygTAGConv):
    """y = b + the sum of G^k x W_k^T for k from 0 to K, where G = D^-1/2 A D^-1/2.

    It aggregates K times, on the narrower side of the weights.

    Args:
        kernel, group_size, threads_per_block: as in `gcnrt.aggregate`. The other arguments are PyG's.

    Example:
        >>> y = gcnrt.nn.TAGConv(16, 32, K=3)(x, edge_index)
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        K: int = 3,
        bias: bool = True,
        normalize: bool = True,
        *,
        kernel: str = "auto",
        group_size: int | None = None,
        threads_per_block: int | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs.update(kernel=kernel, group_size=group_size, threads_per_block=threads_per_block)
        super().__init__(in_channels, out_channels, K, bias, normalize, **kwargs)

    def forward(self, x: Tensor, edge_index: Edges, edge_weight: Tensor | None = None) -> Tensor:
        """[..., N, in] features, [2, E] edges (or a sparse matrix or Graph) and [E] weights to [..., N, out]."""
        if not torch.jit.is_scripting():
            if self._uses_kernels(x, edge_index, self.normalize):
                return self._convolve(x, edge_index, edge_weight)
            edge_index, edge_weight = self._for_pyg(x, edge_index, edge_weight)
        return self._pyg_forward(x, edge_index, edge_weight)

    def _convolve(self, x: Tensor, edges: Edges, weight: Tensor | None) -> Tensor:
        graph = self._gcn_graph(x, edges, weight, False) if self.normalize else self._plain_graph(x, edges, weight)
        reduce, choice, first_wins = self._reduction(), choose(*self._kernel_options), is_matrix(edges)
        lins, messages = list(self.lins), as_messages(x, graph)
        bare = all([is_bare(lin) and lin.bias is None for lin in lins])
        commutes = bare and reduce in LINEAR_REDUCTIONS and messages is x and not is_autocast()
        if commutes and lins[0].weight.shape[0] < lins[0].weight.shape[1]:
            hops = len(lins) - 1
            unused = [None, *(unused_by_hop(graph, hops) if torch.is_grad_enabled() else [None] * hops)]
            y = lins[-1](zeroed(x, unused[-1]))  # Horner's rule.
            for hop in reversed(range(hops)):
                y = reduce_neighbours(graph, y, reduce, choice)
                y = add_projection(y, zeroed(x, unused[hop]), lins[hop], may_overwrite=True)
        else:
            y = lins[0](x)
            for lin in lins[1:]:
                messages = reduce_neighbours(graph, messages, reduce, choice, None, first_wins)
                y = add_projection(y, messages, lin, may_overwrite=bare)
        y = self._noted(y) if len(lins) > 1 else y
        return y if self.bias is None else y + self.bias


__getattr__, __dir__ = pass_through(globals())
