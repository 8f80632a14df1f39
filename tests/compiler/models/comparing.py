"""Holds a compiled function or model against itself, uncompiled, in float64."""

import copy

import torch
from reference import random_edges
from torch.utils._pytree import tree_leaves

import gcnrt

NODES, EDGES, WIDTH = 21, 70, 6


class Function(torch.nn.Module):
    """Its `forward` is `body(module, ...)`."""

    def __init__(self, body, **parts):
        super().__init__()
        self.body, self.linear, self.wide = body, torch.nn.Linear(WIDTH, WIDTH), torch.nn.Linear(3 * WIDTH, WIDTH)
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *args):
        return self.body(self, *args)


def graph(device="cpu", nodes=NODES, edges=EDGES):
    """(x, edge_index, edge features). Some nodes have no messages."""
    edge_index = random_edges(nodes, nodes - 2, edges, "hubs").index.to(device)
    x, e = (torch.randn(rows, WIDTH, dtype=torch.float64, device=device) for rows in (nodes, edges))
    return x, edge_index, e


def pair_of(model, device="cpu", **options):
    """(compiled, as written)"""
    model.to(device, torch.float64)
    return gcnrt.compile(copy.deepcopy(model), **{"strict": True} | options), model


def outcome(model, *args):
    torch.manual_seed(1)
    results = [each for each in tree_leaves(model(*args)) if torch.is_tensor(each)]
    learned = [each for each in model.parameters() if each.requires_grad]
    losses = [each.sin().sum() for each in results if each.requires_grad]
    return results, losses and torch.autograd.grad(losses, learned, allow_unused=True), list(model.buffers())


def assert_agree(ours, theirs, *args):
    """In results, in the parameters' gradients, and in the buffers that the call leaves."""
    args = [each.detach() if torch.is_tensor(each) else each for each in args]
    torch.testing.assert_close(outcome(ours, *args), outcome(theirs, *args))


def details(model):
    return "\n".join(gcnrt.report(model)[0].details)
