"""Compares an accelerated layer with a copy that is left alone."""

import copy

import torch
import torch_geometric.nn as pyg
from reference import random_edges
from torch.utils._pytree import tree_leaves

import gcnrt

NODES, EDGES, WIDTH = 20, 70, 6


class Sending(pyg.MessagePassing):
    """Its message is `body(layer, x_i, x_j)`."""

    def __init__(self, body, aggr="sum", width=WIDTH):
        super().__init__(aggr)
        self.body, self.linear = body, torch.nn.Linear(width, width)
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_i, x_j):
        return self.body(self, x_i, x_j)


def inputs(device="cpu", nodes=NODES, edges=EDGES):
    """(x, edge_index). Some nodes have no messages."""
    edge_index = random_edges(nodes, nodes - 2, edges, "hubs").index.to(device)
    return torch.randn(nodes, WIDTH, dtype=torch.float64, device=device), edge_index


def pair_of(layer, device="cpu"):
    layer.to(device, torch.float64)
    return gcnrt.accelerate(copy.deepcopy(layer)), layer


def reason(layer):
    return gcnrt.report(layer)[0].reason


def assert_agree(ours, theirs, *arguments):
    """In output, in gradients, and in the buffers that the call leaves. Returns the output."""
    tensors = [each for each in tree_leaves(arguments) if torch.is_tensor(each) and each.layout == torch.strided]
    floats = [each.requires_grad_() for each in tensors if each.is_floating_point()]
    results = []
    for layer in (ours, theirs):
        torch.manual_seed(1)
        output = layer(*arguments)
        wanted = [*floats, *(each for each in layer.parameters() if each.requires_grad)]
        gradients = torch.autograd.grad(output.sin().sum(), wanted, materialize_grads=True)
        results.append((output, gradients, list(layer.buffers())))
    torch.testing.assert_close(*results)
    return results[0][0]
