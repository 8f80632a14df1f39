"""The zoo's inputs: real edges where there are some, and seeded features and labels. `small` suits a CPU."""

import graphs
import numpy as np
import torch
from scipy.spatial import Delaunay
from torch_geometric.data import Data, HeteroData
from torch_geometric.utils import to_undirected


def whole_graph(name: str, features: int, classes: int, small: bool, edge_features: int = 0) -> list[Data]:
    edge_index, n = graphs.edge_index("cora" if small else name, "cpu")
    data = Data(x=torch.randn(n, features), edge_index=edge_index, y=torch.randint(classes, (n,)))
    data.train_mask = torch.rand(n) < 0.5
    data.train_index = data.train_mask.nonzero().flatten()
    if edge_features:
        data.edge_attr = torch.rand(data.num_edges, edge_features)
    return [data]


def molecules(size: int, small: bool, count: int = 16) -> list[Data]:
    """Batches of real molecules, with OGB's numbers of atom and bond columns."""
    size, batches = 4 if small else size, []
    for edge_index, batch in graphs.molecules(size, count, "cpu"):
        atoms, bonds = torch.randint(6, (len(batch), 9)), torch.randint(4, (edge_index.shape[1], 3))
        batches.append(Data(x=atoms, edge_index=edge_index, edge_attr=bonds, batch=batch, y=torch.randn(size, 1)))
    return batches


def conformations(size: int, small: bool, count: int = 8, cutoff: float = 5.0) -> list[Data]:
    """Clouds of 30 to 90 atoms at about a liquid's density, with every pair inside the cutoff."""
    size, batches = 2 if small else size, []
    for _ in range(count):
        atoms = torch.randint(30, 90, (size,))
        batch = torch.repeat_interleave(atoms)
        pos = torch.rand(len(batch), 3) * (10.0 * atoms[batch, None]) ** (1 / 3)
        near = (torch.cdist(pos, pos) < cutoff) & (batch[:, None] == batch) & ~torch.eye(len(batch), dtype=torch.bool)
        edge_index, z = near.nonzero().t().flip(0).contiguous(), torch.randint(1, 10, (len(batch),))
        targets = {"y": torch.randn(size, 1), "force": torch.randn_like(pos)}
        batches.append(Data(z=z, pos=pos, edge_index=edge_index, batch=batch, **targets))
    return batches


def mesh(points: int, small: bool) -> list[Data]:
    """A triangulated square, numbered along a sweep as meshers do."""
    pos = torch.rand(300 if small else points, 2)
    pos = pos[((pos[:, 0] * 64).floor() + pos[:, 1]).argsort()]
    corners = torch.from_numpy(Delaunay(pos.numpy()).simplices.astype(np.int64)).t()
    edge_index = to_undirected(torch.cat([corners[[0, 1]], corners[[1, 2]], corners[[2, 0]]], dim=1))
    offset = (pos[edge_index[0]] - pos[edge_index[1]]) * len(pos) ** 0.5
    edge_attr = torch.cat([offset, offset.norm(dim=1, keepdim=True)], dim=1)
    return [Data(x=torch.randn(len(pos), 11), edge_index=edge_index, edge_attr=edge_attr, y=torch.randn(len(pos), 2))]


def point_clouds(size: int, small: bool, count: int = 4, k: int = 20) -> list[Data]:
    """Clouds of 1,024 points, each point with its k nearest."""
    size, points = (2, 64) if small else (size, 1024)
    batch, batches = torch.arange(size).repeat_interleave(points), []
    for _ in range(count):
        pos = torch.nn.functional.normalize(torch.randn(size, points, 3), dim=2)
        nearest = torch.cdist(pos, pos).topk(k, largest=False).indices + points * torch.arange(size)[:, None, None]
        edge_index = torch.stack([nearest.flatten(), torch.arange(size * points).repeat_interleave(k)])
        batches.append(Data(pos=pos.flatten(0, 1), edge_index=edge_index, batch=batch, y=torch.randint(40, (size,))))
    return batches


def knowledge_graph(small: bool) -> list[Data]:
    whole = graphs.load("FB15k-237")
    kept = torch.randperm(whole.num_edges)[: 2000 if small else None]
    return [Data(edge_index=whole.edge_index[:, kept], edge_type=whole.edge_type[kept], num_nodes=whole.num_nodes)]


def bibliography(small: bool) -> list[HeteroData]:
    """DBLP's four node types and six relations."""
    whole, data = graphs.load("DBLP-hetero"), HeteroData()
    kind, (source, target) = whole.node_type, whole.edge_index
    local = torch.empty_like(kind)
    for t in kind.unique().tolist():
        local[kind == t] = torch.arange(int((kind == t).sum()))
        data[f"t{t}"].x = torch.randn(int((kind == t).sum()), 8 if small else 128)
    for s, t in torch.stack([kind[source], kind[target]], dim=1).unique(dim=0).tolist():
        chosen = ((kind[source] == s) & (kind[target] == t)).nonzero().flatten()[: 500 if small else None]
        data[f"t{s}", "to", f"t{t}"].edge_index = torch.stack([local[source[chosen]], local[target[chosen]]])
    data["t0"].y = torch.randint(4, (data["t0"].num_nodes,))
    return [data]
