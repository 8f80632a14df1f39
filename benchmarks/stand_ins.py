"""The suite's generated graphs. Their nodes and edges are as many as a published graph's, and the rest is a model.

The figures in results/peers were taken on these very edges, so they do not follow gcnrt.datasets' own stand-ins.
"""

import torch
from torch import Tensor

# (nodes, edges, the size of a community, the share of edges inside one, the spread of the degrees' logarithm)
STAND_INS = {
    "amazon0505~": (410_236, 4_878_875, 200, 0.8, 0.7),
    "reddit~": (232_965, 114_615_892, 5_000, 0.75, 1.1),
    "products~": (2_449_029, 123_718_280, 2_000, 0.8, 1.0),
}


def generate(name: str, device: str) -> tuple[Tensor, int]:
    """(the edges by target, the number of nodes): symmetric, with log-normal degrees, communities and shuffled ids."""
    nodes, edges, size, inside, spread = STAND_INS[name]
    generator = torch.Generator(device).manual_seed(0)

    def uniform(count: int) -> Tensor:
        return torch.rand(count, generator=generator, device=device, dtype=torch.float64)

    weight = torch.randn(nodes, generator=generator, device=device, dtype=torch.float64).mul(spread).exp()
    mass = torch.cat([weight.new_zeros(1), weight.cumsum(0)])
    label = torch.randperm(nodes, generator=generator, device=device)

    def node_at(position: Tensor) -> Tensor:
        return (torch.searchsorted(mass, position, right=True) - 1).clamp_(0, nodes - 1)

    keys = torch.empty(0, dtype=torch.int64, device=device)
    while (missing := (edges - keys.numel()) // 2) > edges // 1000:
        u = node_at(uniform(missing) * mass[-1])
        first = u // size * size
        is_local = uniform(missing) < inside
        low = torch.where(is_local, mass[first], 0.0)
        high = torch.where(is_local, mass[(first + size).clamp_(max=nodes)], mass[-1])
        u, v = label[u], label[node_at(low + uniform(missing) * (high - low))]
        keys = torch.cat([keys, u * nodes + v, v * nodes + u]).unique()
    return torch.stack([keys % nodes, keys // nodes]), nodes
