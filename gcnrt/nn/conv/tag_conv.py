"""The topology adaptive convolution of Du et al."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import TAGConv as PygTAGConv

from gcnrt.nn.linear_maps import as_messages, bare_weight, through
from gcnrt.nn.normalized import MultiHopLayer
from gcnrt.nn.pyg import Edges
from gcnrt.ops import Propagation, conv
from gcnrt.ops.dense.api import add_projection
from gcnrt.ops.unused_rows import unused_by_hop, zeroed
from gcnrt.passthrough import pass_through


class TAGConv(MultiHopLayer, PygTAGConv, replaces=PygTAGConv):
    """y = b + the sum of G^k x W_k^T for k from 0 to K, where G = D^-1/2 A D^-1/2.

    It aggregates K times, on the narrower side of the weights.

    Args:
        kernel, group_size, threads_per_block: as in `gcnrt.aggregate`. The other arguments are PyG's.

    Example:
        >>> y = gcnrt.nn.TAGConv(16, 32, K=3)(x, edge_index)
    """

    def forward(self, x: Tensor, edge_index: Edges, edge_weight: Tensor | None = None) -> Tensor:
        """[..., N, in] features, [2, E] edges (or a sparse matrix or Graph) and [E] weights to [..., N, out]."""
        if not torch.jit.is_scripting():
            return self._forward(x, edge_index, edge_weight)
        return self._pyg_forward(x, edge_index, edge_weight)

    def _normalization(self) -> tuple[bool, bool] | None:
        return (False, False) if self.normalize else None

    def _convolve(self, propagation: Propagation, x: Tensor, root: Any) -> Tensor:
        lins, messages = list(self.lins), as_messages(x, propagation)
        bare = all([bare_weight(lin) is not None for lin in lins])
        if bare and messages is x and self._projects_first(propagation, x, lins[0].weight):
            unused: list[Tensor | None] = [None] * len(lins)
            if torch.is_grad_enabled():
                unused[1:] = unused_by_hop(propagation.graph, len(lins) - 1)
            y = lins[-1](zeroed(x, unused[-1]))  # Horner's rule.
            for hop in reversed(range(len(lins) - 1)):
                y = conv(propagation, y, root=zeroed(x, unused[hop]), root_weight=lins[hop].weight)
        else:
            y = lins[0](x)
            for lin in lins[1:]:
                messages = conv(propagation, messages)
                y = add_projection(y, messages, lin.weight, True) if bare else y + through(lin, messages)
        return y if self.bias is None else y + self.bias


__getattr__, __dir__ = pass_through(globals())
