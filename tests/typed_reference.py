"""References for typed products, which gather a weight for every row or edge."""

from functools import partial

import reference
import torch
from reference import Edges, random_edges

import gcnrt


def per_row(x, weight, types, bias=None):
    matrices = weight[types] if weight.dim() == 4 else weight[types].unsqueeze(1)
    y = (x.reshape(*matrices.shape[:2], 1, matrices.shape[2]) @ matrices).flatten(1)
    y = y if bias is None else y + bias[types].flatten(1)
    return y if x.dim() == 2 else y.unflatten(1, (x.shape[1], -1))


def per_type(x, weight, types, bias=None):
    """The same by one matrix product for each type, whose error is the measure of ours."""
    y = 0
    for kind, matrix in enumerate(weight):
        part = x @ (torch.block_diag(*matrix) if matrix.dim() == 3 else matrix)
        y = y + (part if bias is None else part + bias[kind]) * (types == kind).unsqueeze(1)
    return y


def per_edge(given, types, x, weight, edge_weight=None, reduce="sum", per_relation=False):
    if not per_relation:
        messages = per_row(x[given.index[0]], weight, types)
        each = Edges(torch.stack([torch.arange(given.count), given.index[1]]), given.count, given.targets)
        return each.scatter(messages, edge_weight, reduce)
    y = 0
    for kind in range(len(weight)):
        chosen = types == kind
        part = Edges(given.index[:, chosen], given.sources, given.targets)
        reduced = part.scatter(x, None if edge_weight is None else edge_weight[chosen], reduce)
        y = y + per_row(reduced, weight, torch.full((given.targets,), kind))
    return y


def skewed_types(count, kinds):
    """Type 1 has most rows, and type 0 none."""
    return torch.where(torch.rand(count) < 0.7, 1, torch.randint(1, kinds, (count,)))


def typed_graph(device, sources=23, targets=17, count=150, kinds=5, weight=None):
    """(the edges, their types, the Graph)."""
    given, types = random_edges(sources, targets, count, "hubs"), skewed_types(count, kinds)
    weight = None if weight is None else weight.to(device)
    return given, types, gcnrt.Graph(given.index.to(device), (sources, targets), weight, edge_type=types.to(device))


def _in_32nds(y):
    return torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).mul(32).round().div(32)


# In float64 on the CPU unless told otherwise, and for a gradient that every type holds exactly.
with_gradients = partial(reference.with_gradients, device="cpu", dtype=torch.float64, upstream=_in_32nds)


def assert_all_close(ours, expected, **tolerances):
    for mine, theirs in zip(ours, expected, strict=True):
        torch.testing.assert_close(mine.cpu(), theirs.cpu(), **tolerances)
