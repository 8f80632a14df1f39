"""The GraphSAGE convolution of Hamilton et al."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import MultiAggregation
from torch_geometric.nn import SAGEConv as PygSAGEConv
from torch_geometric.typing import OptPairTensor, Size

from gcnrt._compat import CHILDREN, has_hooks
from gcnrt.choice import choose
from gcnrt.graph import Graph
from gcnrt.nn.bipartite import BipartiteLayer
from gcnrt.nn.edges import edges_for_pyg, is_matrix, size_for_pyg
from gcnrt.nn.fallback import REDUCTIONS
from gcnrt.nn.partitioned import Partitioned
from gcnrt.nn.passthrough import pass_through
from gcnrt.nn.products import add_projection, aggregate_then_project, is_bare, through
from gcnrt.nn.pyg import Edges
from gcnrt.nn.sampled import on_few_rows
from gcnrt.ops import reduce_neighbours


class SAGEConv(BipartiteLayer, PygSAGEConv, replaces=PygSAGEConv):
    """y[t] = W_l aggr(x[s] for each edge from s to t) + b + W_r x[t].

    The kernels do "mean", "sum", "max", "min" and lists of them; any other `aggr` runs PyG's code. A mean or a sum is
    taken on the narrower side of W_l.

    Args:
        kernel, group_size, threads_per_block: as in `gcnrt.aggregate`. The other arguments are PyG's.

    Example:
        >>> y = gcnrt.nn.SAGEConv(16, 32)(x, edge_index)
    """

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        aggr: Any = "mean",
        normalize: bool = False,
        root_weight: bool = True,
        project: bool = False,
        bias: bool = True,
        *,
        kernel: str = "auto",
        group_size: int | None = None,
        threads_per_block: int | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs.update(kernel=kernel, group_size=group_size, threads_per_block=threads_per_block)
        super().__init__(in_channels, out_channels, aggr, normalize, root_weight, project, bias, **kwargs)

    def forward(self, x: Tensor | OptPairTensor, edge_index: Edges, size: Size = None) -> Tensor:
        """[..., N, in] features, or those of (sources, targets), and [2, E] edges to [..., targets, out].

        The edges may also be a sparse matrix or a Graph. `size` is (sources, targets).
        """
        if not torch.jit.is_scripting():
            if isinstance(edge_index, Partitioned):
                return edge_index._convolve("sage", self, x, size=size)
            if self._uses_kernels_on_pair(x, edge_index):
                return self._convolve(x, edge_index, size)
            size = size_for_pyg(edge_index, size)
            edge_index = edges_for_pyg(edge_index, None)[0]
        return self._pyg_forward(x, edge_index, size)

    def _aggregations(self) -> list[Any]:
        aggregation: Any = self.__dict__[CHILDREN]["aggr_module"]
        is_list = type(aggregation) is MultiAggregation and not has_hooks(aggregation)
        return list(aggregation.aggrs) if is_list else [aggregation]

    def _convolve(self, x: Any, edges: Edges, size: Size) -> Tensor:
        graph, x, root = self._read(x, edges, None, size, weighted=False)
        if self.project and hasattr(self, "lin"):
            x = through(self.lin, x).relu()
        y = self._combine(graph, x, root if self.root_weight else None, is_matrix(edges))
        return torch.nn.functional.normalize(y, dim=-1) if self.normalize else y

    def _combine(self, graph: Graph, x: Tensor, root: Tensor | None, first_wins: bool) -> Tensor:
        aggregation: Any = self.__dict__[CHILDREN]["aggr_module"]
        choice, lin, root_lin = choose(*self._kernel_options), self.lin_l, None if root is None else self.lin_r
        unseen = is_bare(lin)
        if type(aggregation) is MultiAggregation:
            parts = [reduce_neighbours(graph, x, REDUCTIONS[type(each)], choice) for each in aggregation.aggrs]
            y = through(lin, aggregation.combine(parts))
        else:
            reduce = self._reduction()
            if (whole := on_few_rows(graph, x, root, (lin, root_lin), reduce, choice, first_wins)) is not None:
                return self._noted(whole)
            y = aggregate_then_project(graph, x, lin, reduce, choice, first_wins)
        y = self._noted(y)
        return y if root is None else add_projection(y, root, root_lin, may_overwrite=unseen)


__getattr__, __dir__ = pass_through(globals())
