"""The GraphSAGE convolution of Hamilton et al."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import MultiAggregation
from torch_geometric.nn import SAGEConv as PygSAGEConv
from torch_geometric.typing import OptPairTensor, Size

from gcnrt._compat import CHILDREN, has_hooks, members
from gcnrt.nn.fallback import REDUCTIONS
from gcnrt.nn.linear_layer import LinearLayer
from gcnrt.nn.linear_maps import Modules, convolve, is_bare, through
from gcnrt.nn.pyg import Edges
from gcnrt.ops import Propagation, conv
from gcnrt.ops.epilogue import NO_EPILOGUE, Epilogue
from gcnrt.passthrough import pass_through


class SAGEConv(LinearLayer, PygSAGEConv, replaces=PygSAGEConv):
    """y[t] = W_l aggr(x[s] for each edge from s to t) + b + W_r x[t].

    The kernels do "mean", "sum", "max", "min" and lists of them; any other `aggr` runs PyG's code. A mean or a sum is
    taken on the narrower side of W_l.

    Args:
        kernel, group_size, threads_per_block: as in `gcnrt.aggregate`. The other arguments are PyG's.

    Example:
        >>> y = gcnrt.nn.SAGEConv(16, 32)(x, edge_index)
    """

    _takes_epilogue = True

    def forward(self, x: Tensor | OptPairTensor, edge_index: Edges, size: Size = None) -> Tensor:
        """[..., N, in] features, or those of (sources, targets), and [2, E] edges to [..., targets, out].

        The edges may also be a sparse matrix or a Graph. `size` is (sources, targets).
        """
        if not torch.jit.is_scripting():
            return self._forward(x, edge_index, size=size)
        return self._pyg_forward(x, edge_index, size)

    def _aggregations(self) -> list[Any]:
        aggregation = self.__dict__[CHILDREN].get("aggr_module")
        is_list = type(aggregation) is MultiAggregation and not has_hooks(aggregation)
        return list(aggregation.aggrs) if is_list else [aggregation]

    def _reduction(self) -> str:
        return REDUCTIONS[type(self._aggregations()[0])]

    def _bare_maps(self) -> Modules | None:
        children = self.__dict__[CHILDREN]
        is_plain = not self.project and type(children["aggr_module"]) is not MultiAggregation
        maps = (children.get("lin_l"), children.get("lin_r")) if self.root_weight else (children.get("lin_l"),)
        return maps if is_plain and all(map(is_bare, maps)) else None

    def _convolve(
        self, propagation: Propagation, x: Tensor, root: Any, epilogue: Epilogue = NO_EPILOGUE, bare: Modules = ()
    ) -> Tensor:
        if self.project and hasattr(self, "lin"):
            x = through(self.lin, x).relu()
        root, root_lin = (root, *members(self, "lin_r")) if self.root_weight and root is not None else (None, None)
        aggregation, lin = members(self, "aggr_module", "lin_l")
        if type(aggregation) is MultiAggregation:
            parts = propagation.each(x, [REDUCTIONS[type(each)] for each in aggregation.aggrs], conv)
            y = through(lin, aggregation.combine(parts))
            y = y if root is None else y + through(root_lin, root)
        elif self.normalize:
            y = convolve(propagation, x, lin, root, root_lin, NO_EPILOGUE, bare)
        else:
            return convolve(propagation, x, lin, root, root_lin, epilogue, bare)
        return epilogue(torch.nn.functional.normalize(y, dim=-1) if self.normalize else y)


__getattr__, __dir__ = pass_through(globals())
