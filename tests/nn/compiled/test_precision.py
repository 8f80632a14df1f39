"""A compiled message is as accurate as PyG's far from the origin, and unused nodes may hold anything."""

import copy

import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from hypothesis import given, settings
from hypothesis import strategies as st
from nn.compiled.comparing import WIDTH, Sending, assert_agree, inputs, pair_of, reason
from reference import assert_as_accurate_over_draws, random_edges
from torch_geometric.utils import softmax

import gcnrt

NODES, EDGES = 40, 1200


def contrasts(x):
    """A weight that takes differences of columns, and so removes an offset."""
    identity = torch.eye(WIDTH, dtype=x.dtype, device=x.device)
    return identity - identity.roll(1, 0)


def joined(layer, *parts):
    weight = torch.cat([layer.linear.weight.roll(at, 0) for at in range(len(parts))], 1)
    return F.linear(torch.cat(parts, 1), weight, layer.linear.bias)


# Of the layer, x_i and x_j. The layer's `mean` is the features' offset.
MESSAGES = {
    "difference": lambda layer, i, j: j - i,
    "linear of a difference": lambda layer, i, j: layer.linear(j - i),
    "linear of a sum": lambda layer, i, j: layer.linear(j + -i).tanh(),
    "EdgeConv": lambda layer, i, j: joined(layer, i - layer.mean, j - i).relu(),
    "scaled difference": lambda layer, i, j: (j - i) * layer.linear.bias / 3,
    "weighted difference": lambda layer, i, j: (j - i) * (j - layer.mean)[:, :1],
    "linear of a weighted difference": lambda layer, i, j: layer.linear((j - i) * (i - layer.mean)[:, :1]),
    "product of differences": lambda layer, i, j: (j - i) * (i - j).flip(1),
    "summed difference": lambda layer, i, j: (j - i).sum(1, keepdim=True),
    "shifted difference": lambda layer, i, j: j - i + layer.linear.bias,
    "three terms": lambda layer, i, j: j - i + (j - layer.mean).sin(),
    "columns that cancel": lambda layer, i, j: j @ contrasts(j),
    "a bias that cancels": lambda layer, i, j: F.linear(torch.maximum(i * 1, j), contrasts(j).relu(), -layer.mean),
    "quotient": lambda layer, i, j: j / i - 1,
}


def outcome(layer, x, edge_index, gradient):
    x = x.detach().requires_grad_()
    y = layer(x, edge_index)
    given = gradient[:, : y.shape[1]].to(y)
    return y, *torch.autograd.grad(y, [x, *layer.parameters()], given, materialize_grads=True)


def check_accuracy(theirs, offset, spoiler, device, nodes=NODES, edges=EDGES):
    """The last node has no edge and holds the spoiler, as does the gradient of its result."""
    ours, exact = gcnrt.accelerate(copy.deepcopy(theirs)).to(device), copy.deepcopy(theirs).double()
    edge_index = random_edges(nodes - 1, nodes - 1, edges).index

    def draw():
        x, gradient = offset + 4 * torch.randn(nodes, WIDTH), torch.randn(nodes, WIDTH)
        x[-1] = gradient[-1] = spoiler
        results = [outcome(layer, x.to(device), edge_index.to(device), gradient) for layer in (ours, theirs.to(device))]
        return list(zip(*results, outcome(exact, x.double(), edge_index, gradient), strict=True))

    assert_as_accurate_over_draws(draw)
    assert gcnrt.report(ours)[0].kernel == "compiled", reason(ours)


@pytest.mark.parametrize("name", MESSAGES)
@settings(max_examples=settings().max_examples // 4)
@given(
    aggr=st.sampled_from(["sum", "mean"]),
    offset=st.sampled_from([5e6, -1e4, 300.0, 0.0]),
    spoiler=st.sampled_from([torch.nan, torch.inf, 0.0]),
)
def test_a_message_far_from_the_origin(device, name, aggr, offset, spoiler):
    layer = Sending(MESSAGES[name], aggr)
    layer.mean.fill_(offset)
    check_accuracy(layer, offset, spoiler, device)


class Locating(pyg.PointNetConv):
    def forward(self, position, edge_index):
        return super().forward(None, position, edge_index)


def test_point_net_on_map_coordinates(device):
    network = torch.nn.Sequential(torch.nn.Linear(WIDTH, WIDTH), torch.nn.ReLU())
    check_accuracy(Locating(network, add_self_loops=False), 5e6, torch.nan, device)


def test_the_narrow_parts_of_a_concatenation_over_many_edges(device):
    check_accuracy(pyg.EdgeConv(torch.nn.Linear(2 * WIDTH, WIDTH), "sum"), 0.0, 0.0, device, 10_000, 30_000)


# Each is finite as written. (the message, the type, the features' mean)
RANGES = {
    "small divisor": (lambda layer, i, j: j.exp() / i.exp() * j, torch.float32, -60),
    "exponentials": (lambda layer, i, j: j.exp() * (-i).exp() * j, torch.float32, 86),
    "scaled sum": (lambda layer, i, j: j * i[:, :1].reciprocal(), torch.float16, 20_000),
    "mean of a row": (lambda layer, i, j: j.mean(1, keepdim=True) / i, torch.float16, 20_000),
}


@pytest.mark.parametrize("name", RANGES)
def test_a_factor_that_keeps_a_message_in_range_stays_in_it(device, name):
    (body, dtype, mean), (x, edge_index) = RANGES[name], inputs(device)
    ours, theirs = pair_of(Sending(body), device)
    x, gradient = (mean + x / 10).to(dtype), torch.full_like(x, 1e-3)
    results = outcome(ours.to(dtype), x, edge_index, gradient)
    assert all(each.isfinite().all() for each in results) and gcnrt.report(ours)[0].kernel == "compiled"
    torch.testing.assert_close(results[0], theirs(x.double(), edge_index).to(dtype))


@pytest.mark.parametrize("aggr", ["max", "min"])
@pytest.mark.parametrize("body", [lambda layer, i, j: j - i, lambda layer, i, j: torch.cat([i, (j - i).relu()], 1)])
def test_an_extreme_of_zero_has_pygs_gradient(device, aggr, body):
    (x, edge_index), (ours, theirs) = inputs(device), pair_of(Sending(body, aggr), device)
    assert_agree(ours, theirs, x.sign().relu(), edge_index)
    assert gcnrt.report(ours)[0].kernel == "compiled", reason(ours)


class Dropping(Sending):
    def message(self, x_i, x_j, index, size_i):
        return F.dropout(softmax((x_i * x_j).sum(1, keepdim=True), index, num_nodes=size_i)) * x_j


def test_dropout_of_attention_draws_pygs_masks(device):
    ours, theirs = pair_of(Dropping(None), device)
    assert_agree(ours, theirs, *inputs(device))
    assert gcnrt.report(ours)[0].kernel == "compiled", reason(ours)
