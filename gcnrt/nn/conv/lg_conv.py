"""LightGCN's convolution, of He et al."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import LGConv as PygLGConv

from gcnrt.nn.linear_maps import Modules, as_messages
from gcnrt.nn.normalized import NormalizingLayer
from gcnrt.nn.pyg import Edges
from gcnrt.ops import Propagation, conv
from gcnrt.passthrough import pass_through


class LGConv(NormalizingLayer, PygLGConv, replaces=PygLGConv):
    """y = D^-1/2 A D^-1/2 x, with no loops added and no parameters.

    Args:
        kernel, group_size, threads_per_block: as in `gcnrt.aggregate`. The other arguments are PyG's.

    Example:
        >>> y = gcnrt.nn.LGConv()(x, edge_index)
    """

    def forward(self, x: Tensor, edge_index: Edges, edge_weight: Tensor | None = None) -> Tensor:
        """[..., N, F] features, [2, E] edges (or a sparse matrix or Graph) and [E] weights to [..., N, F]."""
        if not torch.jit.is_scripting():
            return self._forward(x, edge_index, edge_weight)
        return self._pyg_forward(x, edge_index, edge_weight)

    def _normalization(self) -> tuple[bool, bool] | None:
        return (False, False) if self.normalize else None

    def _bare_maps(self) -> Modules:
        return ()

    def _convolve(self, propagation: Propagation, x: Tensor, root: Any, bare: Modules = ()) -> Tensor:
        return conv(propagation, as_messages(x, propagation))


__getattr__, __dir__ = pass_through(globals())
