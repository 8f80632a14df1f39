"""The graph convolution of Kipf and Welling."""

from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import CHILDREN, is_autocast, members
from gcnrt.nn.linear_maps import Modules, bare_weight, is_bare, through
from gcnrt.nn.normalized import NormalizingLayer
from gcnrt.nn.pyg import HAS_PYG, Edges
from gcnrt.ops import Propagation, conv
from gcnrt.ops.epilogue import NO_EPILOGUE, Epilogue
from gcnrt.ops.propagation import LINEAR_REDUCTIONS
from gcnrt.passthrough import pass_through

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

    _takes_sparse_features = _takes_epilogue = True

    def forward(self, x: Tensor, edge_index: Edges, edge_weight: Tensor | None = None) -> Tensor:
        """[..., N, in] features, [2, E] edges (or a sparse matrix or Graph) and [E] weights to [..., N, out]."""
        if not torch.jit.is_scripting():
            return self._forward(x, edge_index, edge_weight)
        return self._pyg_forward(x, edge_index, edge_weight)

    def _normalization(self) -> tuple[bool, bool] | None:
        return (self.add_self_loops, self.improved) if self.normalize else None

    def _bare_maps(self) -> Modules | None:
        lin = self.__dict__[CHILDREN].get("lin")
        return (lin,) if not self.cached and is_bare(lin) else None

    def _convolve(
        self, propagation: Propagation, x: Tensor, root: Any, epilogue: Epilogue = NO_EPILOGUE, bare: Modules = ()
    ) -> Tensor:
        lin, bias = members(self, "lin", "bias")
        weight, given_type = bare_weight(lin, bare), propagation.weight_type()
        if weight is not None and (given_type is None or given_type == x.dtype) and not is_autocast():
            return conv(propagation, x, weight, bias, epilogue=epilogue, of_projections=True)
        # GCN's weights have x's type unless they come from given ones, and they widen autocast's products again.
        factor_type = given_type or (x.dtype if propagation.is_normalized() else torch.bool)
        commutes = weight is not None and factor_type == x.dtype and propagation.reduce in LINEAR_REDUCTIONS
        if commutes and propagation.aggregates_first(x, lin.weight):
            y = conv(propagation, x, weight, of_projections=True, first=True).to(x.dtype)
        else:
            x = through(lin, x)
            x = x.to(torch.promote_types(x.dtype, factor_type))
            if bias is None or torch.promote_types(x.dtype, bias.dtype) == x.dtype:
                return conv(propagation, x, bias=bias, epilogue=epilogue)
            y = conv(propagation, x)
        return epilogue(y if bias is None else y + bias)


__getattr__, __dir__ = pass_through(globals())
