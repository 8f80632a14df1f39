"""A normalisation inside a layer has the statistics of the whole graph."""

import copy

import pytest
import torch
import torch.distributed as dist
import torch_geometric.nn as pyg

import gcnrt
from gcnrt.distributed import Partition, PartitionedGraph


def compare_with_one_process(device, owners):
    x, edge_index = torch.randn(30, 6, dtype=torch.float64), torch.randint(30, (2, 90))
    owner = torch.arange(30) ** 2 // 7 % min(owners, dist.get_world_size())
    graph = PartitionedGraph(
        Partition(edge_index, 30, dist.get_world_size(), owner=owner).part(dist.get_rank()), device
    )
    theirs = pyg.GINConv(pyg.MLP([6, 4, 3])).double()
    ours = gcnrt.accelerate(copy.deepcopy(theirs)).to(device)
    for is_training in True, False:
        own, whole = x[graph.nodes].to(device).requires_grad_(), x.clone().requires_grad_()
        found, expected = ours.train(is_training)(own, graph), theirs.train(is_training)(whole, edge_index)
        found.sin().sum().backward()
        expected.sin().sum().backward()
        torch.testing.assert_close(found.cpu(), expected[graph.nodes])
        torch.testing.assert_close(own.grad.cpu(), whole.grad[graph.nodes])
    for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
        dist.all_reduce(mine.grad)
        torch.testing.assert_close(mine.grad.cpu(), other.grad)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), check_device=False)


@pytest.mark.parametrize("owners", [3, 2], ids=["no part is empty", "the third is"])
def test_batch_norm_in_gins_network_sees_all_ranks(ranks, owners):
    ranks.run(compare_with_one_process, ranks.device, owners)


def call_with_a_norm_over_nodes():
    graph = PartitionedGraph(
        Partition(torch.randint(9, (2, 20)), 9, 3, owner=torch.arange(9) % 3).part(dist.get_rank())
    )
    with pytest.raises(ValueError, match="its LayerNorm would see one rank's nodes"):
        gcnrt.nn.GINConv(pyg.MLP([2, 4, 2], norm="layer_norm"))(torch.randn(3, 2), graph)


def test_other_norms_over_nodes_are_refused(world):
    world(3).run(call_with_a_norm_over_nodes)
