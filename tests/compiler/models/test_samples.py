"""Layers on a large sample skip the rows that have no edge, and those that no one reads."""

import copy

import pytest
import torch
from compiler.models.comparing import WIDTH, Function, outcome
from torch_geometric.nn import SAGEConv

import gcnrt
from gcnrt.compiler.aten import samples
from gcnrt.ops.dense import api


def sample(device, nodes, receivers):
    targets = torch.randint(receivers, (2 * nodes,)).sort().values
    edges = torch.stack([torch.randint(nodes, (2 * nodes,)), targets])
    return torch.randn(nodes, WIDTH, device=device), edges.to(device)


def seeds(self, x, edge_index, batch_size):
    for conv in self.convs[:-1]:
        x = conv(x, edge_index).relu()
    return self.convs[-1](x, edge_index)[:batch_size]


@pytest.mark.parametrize(("aggr", "is_ours"), [("mean", True), ("sum", False)])
def test_each_layer_is_one_operator_with_the_same_gradients(device, monkeypatch, aggr, is_ours):
    monkeypatch.setattr(api, "is_worth_a_choice", lambda x, weight: is_ours)  # Whose `linear` the layers call.
    monkeypatch.setattr(samples, "FEWEST_NODES", 10)
    convs = [SAGEConv(WIDTH, 12, aggr), SAGEConv(12, 12, aggr, bias=False), SAGEConv(12, 3, aggr)]
    theirs = Function(seeds, convs=torch.nn.ModuleList(convs)).to(device)
    ours = gcnrt.compile(copy.deepcopy(theirs), strict=True)
    for nodes, receivers, count in (60, 9, 4), (70, 9, 20), (50, 50, 5):
        args = *sample(device, nodes, receivers), count
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as trace:
            found = outcome(ours, *args)
        torch.testing.assert_close(found, outcome(theirs, *args), rtol=1e-3, atol=1e-3)
    assert [event.name for event in trace.events()].count("gcnrt_compiler::conv_backward") == 3


def all_but_the_last(self, x, edge_index, count):
    return self.convs[0](x, edge_index)[:-3]


def sensitivities(self, x, edge_index, count):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(seeds(self, x, edge_index, count).sin().sum(), x, create_graph=True)[0].clone()


@pytest.mark.parametrize("body", [seeds, all_but_the_last, sensitivities])
def test_a_script_may_scale_the_result_in_place(device, monkeypatch, body):
    monkeypatch.setattr(samples, "FEWEST_NODES", 10)
    theirs = Function(body, convs=torch.nn.ModuleList([SAGEConv(WIDTH, 12), SAGEConv(12, 3)])).to(device)
    ours = gcnrt.compile(copy.deepcopy(theirs), strict=True)
    for nodes in 60, 70:
        args = *sample(device, nodes, 9), 4
        for model in ours, theirs:
            model(*args).div_(2).sin().sum().backward()
    gradients = ([each.grad for each in model.parameters()] for model in (ours, theirs))
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)
