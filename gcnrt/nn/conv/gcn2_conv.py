"""The GCNII convolution of Chen et al."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import GCN2Conv as PygGCN2Conv

from gcnrt.nn.blending import mix
from gcnrt.nn.linear_maps import as_messages, unshared
from gcnrt.nn.normalized import NormalizingLayer
from gcnrt.nn.pyg import Edges
from gcnrt.ops import Propagation, conv
from gcnrt.passthrough import pass_through


class GCN2Conv(NormalizingLayer, PygGCN2Conv, replaces=PygGCN2Conv):
    """y = ((1 - alpha) G x + alpha x_0) ((1 - beta) I + beta W), where G is GCN's normalised adjacency.

    beta is log(theta / layer + 1), or 1 without them. With `shared_weights=False`, x_0 has a W of its own.

    Args:
        kernel, group_size, threads_per_block: as in `gcnrt.aggregate`. The other arguments are PyG's.

    Example:
        >>> y = gcnrt.nn.GCN2Conv(16, alpha=0.1, theta=0.5, layer=1)(x, x_0, edge_index)
    """

    def forward(self, x: Tensor, x_0: Tensor, edge_index: Edges, edge_weight: Tensor | None = None) -> Tensor:
        """[N, F] features and first features, [2, E] edges (or a sparse matrix or Graph) and [E] weights to [N, F]."""
        if not torch.jit.is_scripting():
            return self._forward(x, edge_index, edge_weight, x_0=x_0)
        return self._pyg_forward(x, x_0, edge_index, edge_weight)

    def _convolve(self, propagation: Propagation, x: Tensor, root: Any, x_0: Tensor) -> Tensor:
        y = conv(propagation, as_messages(x, propagation))
        if x_0.shape[0] != y.shape[0]:
            x_0 = x_0[: y.shape[0]]
        if self.weight2 is None:
            return self._near_identity(mix(y, x_0, self.alpha).to(y.dtype), self.weight1)
        return mix(self._near_identity(y, self.weight1), self._near_identity(unshared(x_0), self.weight2), self.alpha)

    def _near_identity(self, x: Tensor, weight: Tensor) -> Tensor:
        if torch.compiler.is_compiling():  # With dynamic shapes, addmm's float arguments make it trace twice.
            return mix(x, x @ weight, self.beta)
        return torch.addmm(x, x, weight, beta=1 - self.beta, alpha=self.beta)


__getattr__, __dir__ = pass_through(globals())
