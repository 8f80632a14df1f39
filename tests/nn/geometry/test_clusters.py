"""fps, voxel_grid and graclus."""

import math

import pytest
import torch
from geometry_reference import farthest_points, greedy_matching
from hypothesis import given
from hypothesis import strategies as st

from gcnrt._native import C
from gcnrt.nn import fps, graclus, voxel_grid


@pytest.mark.sanitized
@given(st.lists(st.sampled_from([0, 1, 5, 40, 200]), min_size=1, max_size=3), st.integers(1, 4), st.booleans())
def test_fps_takes_the_farthest_point_each_time(device, sizes, dimensions, random_start):
    x, batch = torch.randint(9, (sum(sizes), dimensions)) + 1e6, torch.repeat_interleave(torch.tensor(sizes))
    found = fps(x.to(device), batch.to(device), 0.25, random_start).cpu()
    assert batch[found].tolist() == [cloud for cloud, size in enumerate(sizes) for _ in range(math.ceil(size / 4))]
    for cloud, points in enumerate(x.split(sizes)):
        if own := (found[batch[found] == cloud] - sum(sizes[:cloud])).tolist():
            assert own == farthest_points(points, len(own), own[0] if random_start else 0)


def test_fps_starts_where_torchs_seed_says(device):
    x, batch = torch.rand(400, 3, device=device), torch.arange(400, device=device) // 4
    starts = [(torch.manual_seed(seed), fps(x, batch, 0.25) % 4)[1] for seed in (1, 1, 2)]
    assert torch.equal(starts[0], starts[1]) and not torch.equal(starts[0], starts[2])
    assert starts[0].bincount(minlength=4).min() > 10


def test_fps_rounds_its_share_as_pyg_does(device):
    assert len(fps(torch.rand(100, 2, 2, device=device), ratio=0.07)) == 7  # In float64, 100 * 0.07 is above 7.


@pytest.mark.sanitized
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.int64])
def test_voxels_are_numbered_by_axis_and_then_by_cloud(device, dtype):
    pos, batch = torch.randint(-8, 8, (300, 2), device=device), torch.randint(1, 1000, (300,), device=device)
    x, y = pos.T
    found = voxel_grid(pos.to(dtype), [0.5, 4], batch)
    assert torch.equal(found, (x + 8) * 2 + 31 * ((y + 8) // 4 + 4 * (batch - batch.min())))
    found = voxel_grid(pos.to(dtype), 4, batch, start=-12, end=torch.tensor([8, 20]))
    assert torch.equal(found, (x + 12) // 4 + 6 * ((y + 12) // 4 + 9 * batch))
    assert voxel_grid(pos[:0].to(dtype), 1.0).shape == (0,)


@pytest.mark.sanitized
@given(st.integers(1, 30), st.integers(0, 120), st.booleans(), st.booleans())
def test_graclus_is_greedy_in_its_order(device, nodes, edges, is_weighted, in_rounds):
    edge_index, order = torch.randint(nodes, (2, edges), device=device), torch.randperm(nodes, device=device)
    weight = torch.randint(-1, 4, (edges,), device=device).float() if is_weighted else None
    expected = greedy_matching(edge_index.T.tolist(), weight.tolist() if is_weighted else None, order.tolist())
    assert C.match(edge_index, weight, order, in_rounds).tolist() == expected


def test_graclus_draws_its_order_from_torch(device):
    edge_index = torch.randint(50, (2, 200), device=device)
    order = (torch.manual_seed(3), torch.randperm(52, device=device))[1]
    torch.manual_seed(3)
    assert graclus(edge_index, num_nodes=52).tolist() == greedy_matching(edge_index.T.tolist(), None, order.tolist())


REFUSALS = [
    (lambda x: fps(x / 0), ValueError, "NaN or an infinite"),
    (lambda x: fps(x, ratio=1.5), ValueError, "ratio is 1.5"),
    (lambda x: fps(x, x.new_tensor([1, 0, 0, 0]).long()), ValueError, "must be sorted"),
    (lambda x: voxel_grid(x * math.nan, 1.0), ValueError, r"pos\[0\] has a NaN"),
    (lambda x: voxel_grid(x, 0.0), ValueError, "above zero"),
    (lambda x: voxel_grid(x * 1e9, 0.01), ValueError, "more voxels than int64"),
    (lambda x: graclus(x.new_tensor([[0, 1], [1, 5]]).long(), num_nodes=3), IndexError, r"edge_index\[:, 1\]"),
    (lambda x: graclus(x.new_tensor([[0, 1], [-1, 0]]).long()), IndexError, r"edge_index\[:, 0\]"),
    (lambda x: graclus(x.new_tensor([[0, 1], [1, 0]]).long(), x[0]), ValueError, "each of the 2 edges"),
]


@pytest.mark.parametrize(("call", "error", "message"), REFUSALS, ids=[each[2] for each in REFUSALS])
def test_bad_input_is_named(device, call, error, message):
    with pytest.raises(error, match=message):
        call(torch.rand(4, 3, device=device))
