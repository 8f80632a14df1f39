"""The LightGCN recommender of He et al."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import models

from gcnrt.graph import Graph, graph_of
from gcnrt.nn import obstacles
from gcnrt.nn.edges import edges_for_pyg
from gcnrt.nn.passthrough import pass_through
from gcnrt.nn.pyg import Edges
from gcnrt.nn.swapping import swap, take_kernel_options
from gcnrt.ops.sparse_product import edge_dot


class LightGCN(models.LightGCN):
    """Node embeddings smoothed by LGConv layers. A pair's score is the dot product of its two embeddings.

    Keywords such as `kernel` go to each layer. Scoring makes no [pairs, width] tensor.

    Example:
        >>> scores = gcnrt.nn.LightGCN(num_nodes, embedding_dim=64, num_layers=3)(edge_index, pairs)
    """

    def __init__(
        self, num_nodes: int, embedding_dim: int, num_layers: int, alpha: float | Tensor | None = None, **kwargs: Any
    ) -> None:
        options = take_kernel_options(kwargs)
        super().__init__(num_nodes, embedding_dim, num_layers, alpha, **kwargs)
        for layer in self.convs:
            swap(layer, options)

    def get_embedding(self, edge_index: Edges, edge_weight: Tensor | None = None) -> Tensor:
        """[N, width]: the sum of each layer's output times its `alpha`."""
        x, shares = self.embedding.weight, self.alpha.unbind()
        total = x * shares[0]
        for index in range(self.num_layers):
            x = self.convs[index](x, edge_index, edge_weight)
            total = torch.addcmul(total, x, shares[index + 1])
        return total

    def forward(
        self, edge_index: Edges, edge_label_index: Tensor | None = None, edge_weight: Tensor | None = None
    ) -> Tensor:
        """[P] scores of the [2, P] pairs in `edge_label_index`, which by default are the edges."""
        pairs = edge_label_index
        if pairs is None:
            pairs = edges_for_pyg(edge_index, None)[0] if isinstance(edge_index, Graph) else edge_index
        if not _is_edge_list(pairs) or obstacles.in_features(self.embedding.weight, 0, False) is not None:
            return super().forward(edge_index, edge_label_index, edge_weight)
        nodes = self.embedding.weight.shape[0]
        checked = graph_of(pairs, (nodes, nodes))._edge_index  # First, because checking new pairs waits for the GPU.
        x = self.get_embedding(edge_index, edge_weight)
        return edge_dot(checked, x, x, False).to(x.dtype)


def _is_edge_list(pairs: Any) -> bool:
    return isinstance(pairs, Tensor) and pairs.layout == torch.strided and pairs.dim() == 2 and pairs.shape[0] == 2


__getattr__, __dir__ = pass_through(globals())
