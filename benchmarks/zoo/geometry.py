"""Atoms, meshes and points: most of the work is a network on each edge."""

import math
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.nn import EdgeConv, MessagePassing, global_add_pool, global_max_pool
from torch_geometric.utils import scatter

from zoo.data import conformations, mesh, point_clouds


class Filter(MessagePassing):
    def __init__(self, width: int, bases: int) -> None:
        super().__init__(aggr="add")
        self.filter = nn.Sequential(nn.Linear(bases, width), nn.Softplus(), nn.Linear(width, width))
        self.before = nn.Linear(width, width, bias=False)
        self.after = nn.Sequential(nn.Linear(width, width), nn.Softplus(), nn.Linear(width, width))

    def forward(self, x: Tensor, edge_index: Tensor, basis: Tensor, envelope: Tensor) -> Tensor:
        return self.after(self.propagate(edge_index, x=self.before(x), weight=self.filter(basis) * envelope))

    def message(self, x_j: Tensor, weight: Tensor) -> Tensor:
        return x_j * weight


class SchNet(nn.Module):
    """Trained on energies and on forces, which are the energy's gradient."""

    def __init__(self, width: int = 128, bases: int = 50, cutoff: float = 5.0) -> None:
        super().__init__()
        self.atoms, self.cutoff = nn.Embedding(10, width), cutoff
        self.register_buffer("centres", torch.linspace(0, cutoff, bases))
        self.layers = nn.ModuleList(Filter(width, bases) for _ in range(6))
        self.head = nn.Sequential(nn.Linear(width, 64), nn.Softplus(), nn.Linear(64, 1))

    def forward(self, data: Data) -> Tensor:
        pos = data.pos.detach().requires_grad_()
        source, target = data.edge_index
        distance = (pos[source] - pos[target]).norm(dim=1, keepdim=True)
        basis, envelope = (
            torch.exp(-48 * (distance - self.centres) ** 2),
            (torch.cos(distance * math.pi / self.cutoff) + 1) / 2,
        )
        x = self.atoms(data.z)
        for layer in self.layers:
            x = x + layer(x, data.edge_index, basis, envelope)
        energy = global_add_pool(self.head(x), data.batch)
        force = -torch.autograd.grad(energy.sum(), pos, create_graph=True)[0]
        return 0.01 * F.mse_loss(energy, data.y) + F.mse_loss(force, data.force)


def three_layers(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, width),
        nn.ReLU(),
        nn.Linear(width, width),
        nn.ReLU(),
        nn.Linear(width, width),
        nn.LayerNorm(width),
    )


class MeshGraphNet(nn.Module):
    def __init__(self, width: int = 128, depth: int = 15) -> None:
        super().__init__()
        self.nodes, self.edges, self.head = three_layers(11, width), three_layers(3, width), nn.Linear(width, 2)
        self.edge_nets = nn.ModuleList(three_layers(3 * width, width) for _ in range(depth))
        self.node_nets = nn.ModuleList(three_layers(2 * width, width) for _ in range(depth))

    def forward(self, data: Data) -> Tensor:
        x, e, (source, target) = self.nodes(data.x), self.edges(data.edge_attr), data.edge_index
        for edge_net, node_net in zip(self.edge_nets, self.node_nets, strict=True):
            e = e + edge_net(torch.cat([e, x[source], x[target]], dim=1))
            x = x + node_net(torch.cat([x, scatter(e, target, dim_size=len(x))], dim=1))
        return F.mse_loss(self.head(x), data.y)


class DGCNN(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        widths = [3, 64, 64, 128, 256]
        nets = (nn.Sequential(nn.Linear(2 * a, b), nn.BatchNorm1d(b), nn.LeakyReLU(0.2)) for a, b in pairwise(widths))
        self.convs, self.mix, self.head = (
            nn.ModuleList(EdgeConv(net) for net in nets),
            nn.Linear(512, 1024),
            nn.Linear(1024, 40),
        )

    def forward(self, data: Data) -> Tensor:
        levels = [data.pos]
        for conv in self.convs:
            levels.append(conv(levels[-1], data.edge_index))
        return F.cross_entropy(self.head(global_max_pool(self.mix(torch.cat(levels[1:], dim=1)), data.batch)), data.y)


JOBS = {
    "schnet-forces": lambda p, small: (SchNet(), conformations(64, small)),
    "meshgraphnet": lambda p, small: (MeshGraphNet(), mesh(50_000, small)),
    "dgcnn": lambda p, small: (DGCNN(), point_clouds(32, small)),
}
