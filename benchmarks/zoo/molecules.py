"""One number for each molecule, in mini-batches: no graph is seen twice."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.nn import (
    GINEConv,
    GPSConv,
    MessagePassing,
    NNConv,
    PNAConv,
    Set2Set,
    global_add_pool,
    global_mean_pool,
)
from torch_geometric.utils import scatter

from zoo.data import molecules


class Columns(nn.Module):
    """The sum of an embedding for each column, as OGB's encoders do."""

    def __init__(self, columns: int, width: int) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(8, width) for _ in range(columns))

    def forward(self, ids: Tensor) -> Tensor:
        return sum(table(ids[:, i]) for i, table in enumerate(self.tables))


def perceptron(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, 2 * width), nn.BatchNorm1d(2 * width), nn.ReLU(), nn.Linear(2 * width, width))


class BondGIN(MessagePassing):
    def __init__(self, width: int) -> None:
        super().__init__(aggr="add")
        self.bonds, self.update_net, self.eps = Columns(3, width), perceptron(width), nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor, edge_index: Tensor, edge_attr: Tensor) -> Tensor:
        return self.update_net((1 + self.eps) * x + self.propagate(edge_index, x=x, bond=self.bonds(edge_attr)))

    def message(self, x_j: Tensor, bond: Tensor) -> Tensor:
        return F.relu(x_j + bond)


class VirtualNode(nn.Module):
    def __init__(self, dropout: float, width: int = 300, depth: int = 5) -> None:
        super().__init__()
        self.atoms, self.head, self.dropout = Columns(9, width), nn.Linear(width, 1), dropout
        self.convs = nn.ModuleList(BondGIN(width) for _ in range(depth))
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in range(depth))
        self.hubs = nn.ModuleList(perceptron(width) for _ in range(depth - 1))

    def forward(self, data: Data) -> Tensor:
        x = self.atoms(data.x)
        hub = x.new_zeros(len(data.y), x.shape[1])
        for i, (conv, norm) in enumerate(zip(self.convs, self.norms, strict=True)):
            x = x + hub[data.batch]
            if i < len(self.hubs):
                hub = F.dropout(self.hubs[i](global_add_pool(x, data.batch) + hub).relu(), self.dropout, self.training)
            x = F.dropout(norm(conv(x, data.edge_index, data.edge_attr)).relu(), self.dropout, self.training)
        return F.mse_loss(self.head(global_mean_pool(x, data.batch)), data.y)


class Gated(nn.Module):
    """GatedGCN, written with indexing and scatter as research code often is."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.own, self.value, self.edge, self.target, self.source = (nn.Linear(width, width) for _ in range(5))
        self.node_norm, self.edge_norm = nn.BatchNorm1d(width), nn.BatchNorm1d(width)

    def forward(self, x: Tensor, edge_index: Tensor, e: Tensor) -> tuple[Tensor, Tensor]:
        source, target = edge_index
        logit = self.target(x)[target] + self.source(x)[source] + self.edge(e)
        gate = logit.sigmoid()
        total = scatter(gate * self.value(x)[source], target, dim_size=len(x))
        h = self.own(x) + total / (scatter(gate, target, dim_size=len(x)) + 1e-6)
        return x + self.node_norm(h).relu(), e + self.edge_norm(logit).relu()


class Regressor(nn.Module):
    def __init__(self, layer: Callable[..., nn.Module], width: int, depth: int, bond_width: int | None = None) -> None:
        super().__init__()
        self.atoms, self.bonds, self.head = Columns(9, width), Columns(3, bond_width or width), nn.Linear(width, 1)
        self.layers = nn.ModuleList(layer(width) for _ in range(depth))

    def forward(self, data: Data) -> Tensor:
        x = self.encode(self.atoms(data.x), self.bonds(data.edge_attr), data)
        return F.mse_loss(self.head(global_mean_pool(x, data.batch)), data.y)


class GatedGCN(Regressor):
    def __init__(self) -> None:
        super().__init__(Gated, 256, 6)

    def encode(self, x: Tensor, e: Tensor, data: Data) -> Tensor:
        for layer in self.layers:
            x, e = layer(x, data.edge_index, e)
        return x


class PNA(Regressor):
    def __init__(self) -> None:
        ways = (
            ["mean", "min", "max", "std"],
            ["identity", "amplification", "attenuation"],
            torch.tensor([0, 9, 2, 4, 3]),
        )
        super().__init__(lambda width: PNAConv(width, width, *ways, edge_dim=50, towers=5), 75, 4, bond_width=50)
        self.norms = nn.ModuleList(nn.BatchNorm1d(75) for _ in self.layers)

    def encode(self, x: Tensor, e: Tensor, data: Data) -> Tensor:
        for layer, norm in zip(self.layers, self.norms, strict=True):
            x = norm(layer(x, data.edge_index, e)).relu()
        return x


class GPS(Regressor):
    def __init__(self, dropout: float) -> None:
        super().__init__(lambda width: GPSConv(width, GINEConv(perceptron(width)), heads=4, dropout=dropout), 64, 10)

    def encode(self, x: Tensor, e: Tensor, data: Data) -> Tensor:
        for layer in self.layers:
            x = layer(x, data.edge_index, data.batch, edge_attr=e)
        return x


class MPNN(nn.Module):
    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.atoms, self.bonds, self.head = Columns(9, width), Columns(3, 8), nn.Linear(2 * width, 1)
        matrices = nn.Sequential(nn.Linear(8, 128), nn.ReLU(), nn.Linear(128, width * width))
        self.conv, self.cell, self.pool = (
            NNConv(width, width, matrices, aggr="mean"),
            nn.GRUCell(width, width),
            Set2Set(width, 3),
        )

    def forward(self, data: Data) -> Tensor:
        x, e = self.atoms(data.x), self.bonds(data.edge_attr)
        for _ in range(3):
            x = self.cell(self.conv(x, data.edge_index, e).relu(), x)
        return F.mse_loss(self.head(self.pool(x, data.batch)), data.y)


JOBS = {
    "gin-virtual": lambda p, small: (VirtualNode(p), molecules(256, small)),
    "gatedgcn": lambda p, small: (GatedGCN(), molecules(256, small)),
    "pna": lambda p, small: (PNA(), molecules(128, small)),
    "gps": lambda p, small: (GPS(p), molecules(64, small)),
    "mpnn": lambda p, small: (MPNN(), molecules(128, small)),
}
