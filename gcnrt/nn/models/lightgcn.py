"""The LightGCN recommender of He et al."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import models

from gcnrt.graph import Graph, edge_list, graph_of
from gcnrt.modes import is_leaving_python
from gcnrt.nn import fallback
from gcnrt.nn.edges import edges_for_pyg
from gcnrt.nn.pyg import Edges
from gcnrt.nn.swapping import swap, take_kernel_options
from gcnrt.ops.spmm import edge_dot
from gcnrt.passthrough import pass_through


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
        outputs = [self.embedding.weight]
        for index in range(self.num_layers):
            outputs.append(self.convs[index](outputs[-1], edge_index, edge_weight))
        # A third of the kernels, forward and backward, of adding the outputs one by one.
        return (torch.stack(outputs) * self.alpha.view(-1, 1, 1).to(outputs[-1].dtype)).sum(0)

    def recommendation_loss(
        self,
        pos_edge_rank: Tensor,
        neg_edge_rank: Tensor,
        node_id: Tensor | None = None,
        lambda_reg: float = 1e-4,
        **kwargs: Any,
    ) -> Tensor:
        """The BPR loss of [P] scores, with the embeddings of `node_id`, or of all nodes, regularised."""
        is_ids = isinstance(node_id, Tensor) and node_id.dim() == 1 and node_id.dtype == torch.int64
        if kwargs or not (is_ids or node_id is None) or lambda_reg == 0 or pos_edge_rank.shape[0] == 0:
            return super().recommendation_loss(pos_edge_rank, neg_edge_rank, node_id, lambda_reg, **kwargs)
        # Half the kernels of PyG's form. The gradient of indexing sorts the ids, and that of index_select does not.
        weight = self.embedding.weight
        squares = (weight if node_id is None else weight.index_select(0, node_id)).square().sum()
        ranking = torch.nn.functional.softplus(neg_edge_rank - pos_edge_rank).mean()
        return torch.add(ranking, squares, alpha=lambda_reg / pos_edge_rank.shape[0])

    def forward(
        self, edge_index: Edges, edge_label_index: Tensor | None = None, edge_weight: Tensor | None = None
    ) -> Tensor:
        """[P] scores of the [2, P] pairs in `edge_label_index`, which by default are the edges."""
        pairs = edge_label_index
        if pairs is None:
            pairs = edges_for_pyg(edge_index, None)[0] if isinstance(edge_index, Graph) else edge_index
        if not _is_edge_list(pairs):
            return super().forward(edge_index, edge_label_index, edge_weight)
        if is_leaving_python() or fallback.in_features(self.embedding.weight, 0, False):
            return super().forward(edge_index, pairs, edge_weight)
        nodes = self.embedding.weight.shape[0]
        checked = edge_list(graph_of(pairs, (nodes, nodes)))  # First, because checking new pairs waits for the GPU.
        x = self.get_embedding(edge_index, edge_weight)
        return edge_dot(checked, x, x, False).to(x.dtype)


def _is_edge_list(pairs: Any) -> bool:
    return isinstance(pairs, Tensor) and pairs.layout == torch.strided and pairs.dim() == 2 and pairs.shape[0] == 2


__getattr__, __dir__ = pass_through(globals())
