"""Node classification on one whole graph."""

from collections.abc import Callable
from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.nn import DeepGCNLayer, GATv2Conv, GCNConv, GENConv, SAGEConv

from zoo.data import whole_graph


class Tutorial(nn.Module):
    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.first, self.second, self.dropout = GCNConv(1433, 16), GCNConv(16, 7), dropout

    def forward(self, data: Data) -> Tensor:
        x = self.first(F.dropout(data.x, self.dropout, self.training), data.edge_index).relu()
        x = self.second(F.dropout(x, self.dropout, self.training), data.edge_index)
        return F.cross_entropy(x[data.train_mask], data.y[data.train_mask])


class Stack(nn.Module):
    """Convolution, optional linear skip, normalisation, ReLU and dropout, as in tuned baselines."""

    def __init__(
        self, conv: Callable[..., nn.Module], norm: Callable[..., nn.Module], depth: int, dropout: float, skip: bool
    ) -> None:
        super().__init__()
        widths = [128] + [256] * depth
        self.convs = nn.ModuleList(conv(a, b) for a, b in pairwise(widths))
        self.skips = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(widths)) if skip else None
        self.norms = nn.ModuleList(norm(256) for _ in range(depth))
        self.head, self.dropout = nn.Linear(256, 40), dropout

    def forward(self, data: Data) -> Tensor:
        x = data.x
        for i, (conv, norm) in enumerate(zip(self.convs, self.norms, strict=True)):
            h = conv(x, data.edge_index)
            if self.skips is not None:
                h = h + self.skips[i](x)
            x = F.dropout(F.relu(norm(h)), self.dropout, self.training)
        return F.nll_loss(self.head(x).log_softmax(dim=-1)[data.train_index], data.y[data.train_index])


class Deeper(nn.Module):
    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.nodes, self.edges, self.head = nn.Linear(128, 64), nn.Linear(8, 64), nn.Linear(64, 40)
        self.blocks = nn.ModuleList()
        for _ in range(7):
            conv = GENConv(64, 64, aggr="softmax", learn_t=True, norm="layer")
            self.blocks.append(DeepGCNLayer(conv, nn.LayerNorm(64), nn.ReLU(), "res+", dropout))

    def forward(self, data: Data) -> Tensor:
        x, edge_attr = self.nodes(data.x), self.edges(data.edge_attr)
        for block in self.blocks:
            x = block(x, data.edge_index, edge_attr)
        return F.cross_entropy(self.head(x)[data.train_index], data.y[data.train_index])


def four_heads(a: int, b: int) -> nn.Module:
    return GATv2Conv(a, b // 4, heads=4)


JOBS = {
    "gcn-tutorial": lambda p, small: (Tutorial(p), whole_graph("cora", 1433, 7, small)),
    "gcn-batchnorm": lambda p, small: (
        Stack(GCNConv, nn.BatchNorm1d, 3, p, False),
        whole_graph("com-dblp", 128, 40, small),
    ),
    "sage-residual": lambda p, small: (
        Stack(SAGEConv, nn.LayerNorm, 4, p, True),
        whole_graph("artist", 128, 40, small),
    ),
    "gatv2-residual": lambda p, small: (
        Stack(four_heads, nn.LayerNorm, 3, p, True),
        whole_graph("artist", 128, 40, small),
    ),
    "deepergcn": lambda p, small: (Deeper(p), whole_graph("BlogCatalog3", 128, 40, small, edge_features=8)),
}
