"""Seeded graphs of many shapes. The cost model is fitted on these alone, and checked on real ones."""

import math
import random

import torch


def shape(seed):
    rng = random.Random(seed)

    def log_uniform(low, high):
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    family = ("small", "blocks", "communities", "cliques", "communities", "web")[seed % 6]
    nodes = int(log_uniform(1500, 30_000) if family == "small" else log_uniform(8000, 1_500_000))
    degree = {"small": (2, 60), "blocks": (2, 8), "cliques": (20, 400)}.get(family, (4, 150))
    degree = min(log_uniform(*degree), 4e7 / nodes)
    return {
        "nodes": nodes,
        "degree": degree,
        "spread": rng.uniform(0, 0.3) if family == "blocks" else rng.uniform(0.4, 1.6 if family != "cliques" else 0.8),
        "community": int(
            degree * log_uniform(1.2, 10) if family == "cliques" else log_uniform(4 * degree, 100 * degree)
        ),
        "inside": 1.0
        if family == "blocks"
        else rng.uniform(0.85, 1)
        if family in ("web", "cliques")
        else rng.uniform(0.2, 0.9),
        "shuffled": family in ("small", "communities") or (family == "cliques" and seed % 12 > 6),
    }


def edge_index(seed, nodes, degree, spread, community, inside, shuffled):
    """Symmetric, with log-normal degrees and a share `inside` of the edges within communities of one size."""
    torch.manual_seed(seed)
    count = int(nodes * degree / 2)
    mass = torch.nn.functional.pad(torch.randn(nodes, device="cuda").mul(spread).exp().double().cumsum(0), (1, 0))

    def draw(first, last):
        position = torch.lerp(mass[first], mass[last], torch.rand(count, device="cuda", dtype=torch.float64))
        return (torch.searchsorted(mass, position, right=True) - 1).clamp(0, nodes - 1)

    one = draw(0, nodes)
    first = one // community * community
    other = torch.where(
        torch.rand(count, device="cuda") < inside, draw(first, (first + community).clamp(max=nodes)), draw(0, nodes)
    )
    if shuffled:
        label = torch.randperm(nodes, device="cuda")
        one, other = label[one], label[other]
    keys = torch.cat([one * nodes + other, other * nodes + one]).unique()
    return torch.stack([keys % nodes, keys // nodes])
