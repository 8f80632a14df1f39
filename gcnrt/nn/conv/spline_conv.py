"""The spline-based convolution of Fey et al."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import SplineConv as PygSplineConv
from torch_geometric.typing import OptPairTensor, Size

from gcnrt.choice import choose
from gcnrt.graph import Graph, edge_list
from gcnrt.graph.cache import cache_on, may_cache
from gcnrt.graph.identity import queue_stamps
from gcnrt.graph.relations import Relations, made_from
from gcnrt.nn.bipartite import EdgeFeatureLayer, check_edge_features
from gcnrt.nn.edges import edges_for_pyg, size_for_pyg
from gcnrt.nn.layer import LAST_CALL
from gcnrt.nn.pyg import Edges
from gcnrt.ops.geometry.spline import spline_basis, spline_weighting
from gcnrt.ops.primitive import autocast, wide
from gcnrt.ops.propagation import LINEAR_REDUCTIONS
from gcnrt.ops.rgcn import rgcn
from gcnrt.passthrough import pass_through


class SplineConv(EdgeFeatureLayer, PygSplineConv, replaces=PygSplineConv):
    """y[t] = aggr(x[s] W(edge_attr[e]) for each edge e from s to t) + W_root x[t] + b, where W is a B-spline.

    For a sum or a mean, each of the spline's matrices is a relation, and an edge is one weighted edge of each relation
    in its support. So it multiplies once for each distinct (node, matrix) pair, and makes no message.

    Args:
        kernel, group_size, threads_per_block: as in `gcnrt.aggregate`. The other arguments are PyG's.

    Example:
        >>> y = gcnrt.nn.SplineConv(16, 32, dim=2, kernel_size=5)(x, edge_index, torch.rand(edge_index.shape[1], 2))
    """

    def forward(
        self, x: Tensor | OptPairTensor, edge_index: Edges, edge_attr: Tensor | None = None, size: Size = None
    ) -> Tensor:
        """[N, in] features, or those of (sources, targets), and [2, E] edges to [targets, out].

        `edge_attr` holds [E, dim] pseudo-coordinates from 0 to 1. The edges may also be a sparse matrix or a Graph.
        """
        if not torch.jit.is_scripting():
            if self._uses_kernels_with(x, edge_index, edge_attr):
                return self._convolve(*self._read_with(x, edge_index, edge_attr, size))
            edge_index, size = edges_for_pyg(edge_index, None)[0], size_for_pyg(edge_index, size)
        return self._pyg_forward(x, edge_index, edge_attr, size)

    def _fallback_reason(self) -> str | None:
        return super()._fallback_reason() or (
            None if self._reduction() in LINEAR_REDUCTIONS else "its aggr is no sum or mean"
        )

    def _convolve(self, graph: Graph, x: Tensor, root: Tensor | None, edge_attr: Any) -> Tensor:
        if x.dim() != 2 or x.shape[1] != self.weight.shape[1]:
            raise ValueError(f"x has shape {list(x.shape)}, but must have shape [nodes, {self.weight.shape[1]}]")
        basis, matrices = spline_basis(edge_attr, self.kernel_size, self.is_open_spline, self.degree)
        check_edge_features(graph, edge_attr)
        x, weight, reduce = autocast(x), autocast(self.weight), self._reduction()
        # A mean counts each edge once for each of its relations.
        shares = basis.flatten().to(wide(x.dtype)) * (basis.shape[1] if reduce == "mean" else 1)
        relations = _relations(graph, edge_attr, matrices)
        y, decision = rgcn(relations, x, weight, reduce, False, choose(*self._kernel_options), edge_weight=shares)
        if decision is not None:
            self.__dict__[LAST_CALL] = decision
        if root is not None and self.root_weight:
            y = y + self.lin(root)
        return y if self.bias is None else y + self.bias


def _relations(graph: Graph, edge_attr: Tensor, matrices: Tensor) -> Relations:
    """They are kept while `edge_attr` lives and gives the same matrices."""

    def build() -> Relations:
        repeated = edge_list(graph).unsqueeze(2).expand(-1, -1, matrices.shape[1]).flatten(1)
        return Relations(Graph(repeated, (graph.num_sources, graph.num_targets)), matrices.flatten())

    if not may_cache(edge_attr):
        return build()
    return made_from(cache_on(graph, "spline"), edge_attr, None, build, queue_stamps(matrices))


__all__ = ["SplineConv", "spline_basis", "spline_weighting"]
__getattr__, __dir__ = pass_through(globals())
