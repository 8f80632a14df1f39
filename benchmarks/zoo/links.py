"""Link prediction, and graphs with types."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import GATConv, GCNConv, HeteroConv, MessagePassing
from torch_geometric.utils import negative_sampling

from zoo.data import bibliography, knowledge_graph, whole_graph


class AutoEncoder(nn.Module):
    """Draws fresh negative pairs on every step. Without dropout it is being checked, and the pairs are fixed."""

    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.first, self.second, self.draws = GCNConv(128, 128), GCNConv(128, 64), dropout > 0

    def forward(self, data: Data) -> Tensor:
        z = self.second(self.first(data.x, data.edge_index).relu(), data.edge_index)
        real = data.edge_index[:, : data.num_edges // 2]
        false = negative_sampling(data.edge_index, len(z), real.shape[1]) if self.draws else (real * 7 + 3) % len(z)
        pairs = torch.cat([real, false], dim=1)
        labels = torch.cat([z.new_ones(real.shape[1]), z.new_zeros(false.shape[1])])
        return F.binary_cross_entropy_with_logits((z[pairs[0]] * z[pairs[1]]).sum(dim=-1), labels)


class Relational(MessagePassing):
    def __init__(self, width: int) -> None:
        super().__init__(aggr="add", node_dim=0)
        self.relations, self.out, self.norm = nn.Embedding(237, width), nn.Linear(2 * width, width), nn.LayerNorm(width)

    def forward(self, x: Tensor, edge_index: Tensor, edge_type: Tensor) -> Tensor:
        total = self.propagate(edge_index, x=x, edge_type=edge_type)
        return x + self.norm(self.out(torch.cat([x, total], dim=-1))).relu()

    def message(self, x_j: Tensor, edge_type: Tensor) -> Tensor:
        return x_j * self.relations(edge_type)[:, None]


class BellmanFord(nn.Module):
    """NBFNet: each of 16 queries spreads its own features from its head node."""

    def __init__(self, queries: int = 16, width: int = 32) -> None:
        super().__init__()
        self.query, self.head = nn.Parameter(torch.randn(queries, width)), nn.Linear(width, 1)
        self.layers = nn.ModuleList(Relational(width) for _ in range(6))

    def forward(self, data: Data) -> Tensor:
        heads, tails = data.edge_index[:, : len(self.query)]
        x = F.one_hot(heads, data.num_nodes).t()[:, :, None] * self.query
        for layer in self.layers:
            x = layer(x, data.edge_index, data.edge_type)
        return F.cross_entropy(self.head(x).squeeze(2).t(), tails)


class TypedAttention(nn.Module):
    def __init__(self, data: HeteroData, dropout: float) -> None:
        super().__init__()
        widths, self.head, self.dropout = [data["t0"].x.shape[1], 128, 128], nn.Linear(128, 4), dropout
        self.convs = nn.ModuleList(
            HeteroConv({kind: GATConv((a, a), 32, heads=4, add_self_loops=False) for kind in data.edge_types})
            for a in widths
        )

    def forward(self, data: Data) -> Tensor:
        x = data.x_dict
        for conv in self.convs:
            x = {
                kind: F.dropout(h.relu(), self.dropout, self.training)
                for kind, h in conv(x, data.edge_index_dict).items()
            }
        return F.cross_entropy(self.head(x["t0"]), data["t0"].y)


def typed_attention(dropout: float, small: bool) -> tuple[nn.Module, list[HeteroData]]:
    batches = bibliography(small)
    return TypedAttention(batches[0], dropout), batches


JOBS = {
    "autoencoder": lambda p, small: (AutoEncoder(p), whole_graph("pubmed", 128, 2, small)),
    "nbfnet": lambda p, small: (BellmanFord(2 if small else 16), knowledge_graph(small)),
    "hetero-gat": typed_attention,
}
