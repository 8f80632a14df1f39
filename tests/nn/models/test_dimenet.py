"""PyG's DimeNet runs without torch-sparse."""

import pytest
import torch

import gcnrt
from gcnrt.nn.without_torch_sparse import triplets


@pytest.mark.parametrize("count", [0, 1, 40])
def test_triplets_are_the_paths_of_two_edges_that_do_not_turn_back(device, count):
    edges = (edge_index := torch.randint(7, (2, count), device=device)).t().tolist()
    by_source = sorted(enumerate(edges), key=lambda each: each[1][0])
    paths = [[i, j, k, kj, ji] for ji, (j, i) in enumerate(edges) for kj, (k, end) in by_source if end == j and k != i]
    found = triplets(edge_index, 8)
    assert torch.stack(found[2:], 1).tolist() == paths and torch.stack(found[:2]).equal(edge_index.flip(0))


def test_its_energy_does_not_depend_on_the_order_of_the_atoms(device):
    model = gcnrt.nn.DimeNet(8, 1, 1, 2, 2, 2, output_initializer="glorot_orthogonal").to(device)
    z, pos, order = torch.arange(1, 7, device=device), 3 * torch.rand(6, 3, device=device), torch.randperm(6)
    assert (energy := model(z, pos)).abs() > 0
    torch.testing.assert_close(model(z[order], pos[order]), energy, rtol=1e-4, atol=0)
