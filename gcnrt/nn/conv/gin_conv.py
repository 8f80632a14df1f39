"""The graph isomorphism convolution of Xu et al."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import GINConv as PygGINConv
from torch_geometric.typing import OptPairTensor, Size

from gcnrt.choice import choose
from gcnrt.nn.bipartite import BipartiteLayer
from gcnrt.nn.edges import edges_for_pyg, is_matrix, size_for_pyg
from gcnrt.nn.passthrough import pass_through
from gcnrt.nn.products import as_messages
from gcnrt.nn.pyg import Edges
from gcnrt.ops import reduce_neighbours


class GINConv(BipartiteLayer, PygGINConv, replaces=PygGINConv):
    """y[t] = nn((1 + eps) x[t] + the sum of x[s] over the edges from s to t).

    As in PyG, making the layer draws new parameters for `nn`.

    Args:
        kernel, group_size, threads_per_block: as in `gcnrt.aggregate`. The other arguments are PyG's.

    Example:
        >>> y = gcnrt.nn.GINConv(torch.nn.Linear(16, 32))(x, edge_index)
    """

    def __init__(
        self,
        nn: Callable[[Tensor], Tensor],
        eps: float = 0.0,
        train_eps: bool = False,
        *,
        kernel: str = "auto",
        group_size: int | None = None,
        threads_per_block: int | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs.update(kernel=kernel, group_size=group_size, threads_per_block=threads_per_block)
        super().__init__(nn, eps, train_eps, **kwargs)

    def forward(self, x: Tensor | OptPairTensor, edge_index: Edges, size: Size = None) -> Tensor:
        """[..., N, in] features, or those of (sources, targets), and [2, E] edges to [..., targets, out].

        The edges may also be a sparse matrix or a Graph. `size` is (sources, targets).
        """
        if not torch.jit.is_scripting():
            if self._uses_kernels_on_pair(x, edge_index):
                return self._convolve(x, edge_index, size)
            size = size_for_pyg(edge_index, size)
            edge_index = edges_for_pyg(edge_index, None)[0]
        return self._pyg_forward(x, edge_index, size)

    def _convolve(self, x: Any, edges: Edges, size: Size) -> Tensor:
        graph, x, root = self._read(x, edges, None, size, weighted=False)
        reduce, choice, first_wins = self._reduction(), choose(*self._kernel_options), is_matrix(edges)
        y = self._noted(reduce_neighbours(graph, as_messages(x, graph), reduce, choice, None, first_wins))
        return self.nn(y if root is None else torch.addcmul(y, root, 1 + self.eps))


__getattr__, __dir__ = pass_through(globals())
