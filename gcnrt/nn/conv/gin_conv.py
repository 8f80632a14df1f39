"""The graph isomorphism convolution of Xu et al., and that of Hu et al. with edge features."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch.nn import Identity, ModuleList, Sequential
from torch_geometric.nn import MLP
from torch_geometric.nn import GINConv as PygGINConv
from torch_geometric.nn import GINEConv as PygGINEConv
from torch_geometric.typing import OptPairTensor, Size

from gcnrt._compat import CHILDREN, has_hooks, members
from gcnrt.choice import choose
from gcnrt.nn.bipartite import EdgeFeatureLayer, check_edge_features
from gcnrt.nn.edges import edges_for_pyg, size_for_pyg
from gcnrt.nn.linear_layer import LinearLayer
from gcnrt.nn.linear_maps import as_messages, is_bare
from gcnrt.nn.pyg import Edges
from gcnrt.ops import Propagation, conv
from gcnrt.ops.primitive import own_rows
from gcnrt.ops.programs.rectified import reduce_rectified
from gcnrt.ops.propagation import LINEAR_REDUCTIONS
from gcnrt.passthrough import pass_through


class GINConv(LinearLayer, PygGINConv, replaces=PygGINConv):
    """y[t] = nn((1 + eps) x[t] + the sum of x[s] over the edges from s to t).

    As in PyG, making the layer draws new parameters for `nn`.

    Args:
        kernel, group_size, threads_per_block: as in `gcnrt.aggregate`. The other arguments are PyG's.

    Example:
        >>> y = gcnrt.nn.GINConv(torch.nn.Linear(16, 32))(x, edge_index)
    """

    def forward(self, x: Tensor | OptPairTensor, edge_index: Edges, size: Size = None) -> Tensor:
        """[..., N, in] features, or those of (sources, targets), and [2, E] edges to [..., targets, out].

        The edges may also be a sparse matrix or a Graph. `size` is (sources, targets).
        """
        if not torch.jit.is_scripting():
            return self._forward(x, edge_index, size=size)
        return self._pyg_forward(x, edge_index, size)

    def _convolve(self, propagation: Propagation, x: Tensor, root: Any) -> Tensor:
        x = as_messages(x, propagation)
        if propagation.is_partitioned and propagation.reduce in LINEAR_REDUCTIONS:  # Narrower rows are worth a GEMM.
            lin, rest = _peeled(self.nn)
            if lin is not None and not propagation.aggregates_first(x.detach(), lin.weight):
                own = (None, None) if root is None else ((root * (1 + self.eps)).to(root.dtype), lin.weight)
                return rest(conv(propagation, x, lin.weight, lin.bias, *own, first=False))
        y, (network, eps) = conv(propagation, x), members(self, "nn", "eps")
        return network(y if root is None else torch.addcmul(y, root, 1 + eps))


def _peeled(network: Any) -> tuple[Any, Any]:
    """(the linear map that GIN's network begins with, the rest of it), or Nones if that cannot be told."""
    if is_bare(network):
        return network, Identity()
    if type(network) not in (Sequential, MLP) or has_hooks(network):
        return None, None
    if type(network) is Sequential and len(network) and is_bare(network[0]):
        return network[0], network[1:]
    if type(network) is MLP and is_bare(network.lins[0]):
        rest = copy.copy(network)
        vars(rest)[CHILDREN] = {**vars(network)[CHILDREN], "lins": ModuleList([Identity(), *network.lins[1:]])}
        return network.lins[0], rest
    return None, None


class GINEConv(EdgeFeatureLayer, PygGINEConv, replaces=PygGINEConv):
    """y[t] = nn((1 + eps) x[t] + the sum of relu(x[s] + a[e]) over the edges e from s to t).

    a is `edge_attr`, through a linear map if there is an `edge_dim`. The messages are summed as they are made.

    Args:
        kernel, group_size, threads_per_block: as in `gcnrt.attention`. The other arguments are PyG's.

    Example:
        >>> y = gcnrt.nn.GINEConv(torch.nn.Linear(16, 32), edge_dim=4)(x, edge_index, edge_attr)
    """

    def forward(
        self, x: Tensor | OptPairTensor, edge_index: Edges, edge_attr: Tensor | None = None, size: Size = None
    ) -> Tensor:
        """[..., N, in] features, or those of (sources, targets), [2, E] edges and theirs to [..., targets, out].

        `edge_attr` is [..., E, edge_dim or in]. The edges may also be a Graph, or a sparse matrix, whose values may be
        the edges' features. `size` is (sources, targets).
        """
        if not torch.jit.is_scripting():
            if self._uses_kernels_with(x, edge_index, edge_attr):
                return self._convolve(x, edge_index, edge_attr, size)
            size = size_for_pyg(edge_index, size)
            edge_index = edges_for_pyg(edge_index, None)[0]
        return self._pyg_forward(x, edge_index, edge_attr, size)

    def _convolve(self, x: Any, edges: Edges, edge_attr: Tensor | None, size: Size) -> Tensor:
        graph, x, root, features = self._read_with(x, edges, edge_attr, size)
        if features is None:
            raise ValueError("edge_attr is None, but GINEConv needs features for its edges. Without them, use GINConv")
        is_shared = features.dim() == 1 or features.shape[-2] == 1  # One row serves every edge.
        if not is_shared:
            check_edge_features(graph, features, -2)
        if self.lin is not None:
            features = self.lin(features)
        elif features.shape[-1] != x.shape[-1]:
            raise ValueError(
                f"edge_attr is {features.shape[-1]} wide and x {x.shape[-1]}, so their dimensionalities do not match. "
                f"Make the layer with edge_dim={features.shape[-1]}"
            )
        else:
            features = own_rows(features)
        if is_shared:
            features = features.expand(*features.shape[:-2], graph.num_edges, -1)
        dtype, rank = torch.promote_types(x.dtype, features.dtype), max(x.dim(), features.dim())
        operands = _rows_first(own_rows(x.to(dtype)), rank), _rows_first(features.to(dtype), rank)
        y = self._noted(reduce_rectified(graph, *operands, self._reduction(), choose(*self._kernel_options)))
        y = y if rank == 2 else y.movedim(0, -2).contiguous()
        return self.nn(y if root is None else torch.addcmul(y, root, 1 + self.eps))


def _rows_first(features: Tensor, rank: int) -> Tensor:
    """[..., rows, F] as [rows, ..., F], with `rank` dimensions."""
    return features if rank == 2 else features[(None,) * (rank - features.dim())].movedim(-2, 0)


__getattr__, __dir__ = pass_through(globals())
