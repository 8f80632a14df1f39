"""Layers on a large sample skip the rows that have no edge, and those that no one reads."""

import copy
import sys

import pytest
import torch
from compiler.models.comparing import WIDTH, Function, outcome
from torch_geometric.data import Data
from torch_geometric.nn import SAGEConv

import gcnrt
from gcnrt.compiler.aten import samples
from gcnrt.graph import moving
from gcnrt.graph.leading import hops_into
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


@pytest.mark.parametrize("more", [0, -3, 2, 500])
def test_the_last_layer_takes_only_the_hops_into_the_rows_that_are_read(device, monkeypatch, more):
    monkeypatch.setattr(samples, "FEWEST_NODES", 10)
    parts = []
    monkeypatch.setattr(
        sys.modules["gcnrt.ops.conv"], "hops_into", lambda *args: parts.append(hops_into(*args)) or parts[-1]
    )
    data = Data(torch.randn(4000, WIDTH), torch.randint(4000, (2, 30_000))).to(device)
    convs = [SAGEConv(WIDTH, 12), SAGEConv(12, 12), SAGEConv(12, 3)]
    theirs = Function(seeds, convs=torch.nn.ModuleList(convs)).to(device)
    ours = gcnrt.compile(copy.deepcopy(theirs), strict=True)
    for batch in gcnrt.loader.NeighborLoader(data, [4, 4, 4], torch.arange(24), batch_size=8):
        parts.clear()
        args = batch.x, batch.edge_index, batch.batch_size + more
        torch.testing.assert_close(outcome(ours, *args), outcome(theirs, *args), rtol=1e-3, atol=1e-3)
    hops = {0: 1, -3: 1, 2: 2}.get(more)
    assert {each.num_edges for each in parts if each} == ({sum(batch.num_sampled_edges[:hops])} if hops else set())


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_a_sample_that_was_moved_may_have_gone_either_way(device, monkeypatch, direction):
    monkeypatch.setattr(samples, "FEWEST_NODES", 10)
    monkeypatch.setattr(moving.moves, "are_reported", True)  # As under `gcnrt run`.
    data = Data(torch.randn(3000, WIDTH), torch.randint(3000, (2, 12_000)))
    sampler = gcnrt.sampler.NeighborSampler(data, [4, 4], sample_direction=direction)
    theirs = Function(seeds, convs=torch.nn.ModuleList([SAGEConv(WIDTH, 12), SAGEConv(12, 3)])).to(device)
    ours = gcnrt.compile(copy.deepcopy(theirs), strict=True)
    for batch in gcnrt.loader.NeighborLoader(data, [4, 4], torch.arange(48), batch_size=16, neighbor_sampler=sampler):
        moving.follow(batch.edge_index, moved := batch.edge_index.to(device, copy=True))
        args = batch.x.to(device), moved, batch.batch_size
        torch.testing.assert_close(outcome(ours, *args), outcome(theirs, *args), rtol=1e-3, atol=1e-3)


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
