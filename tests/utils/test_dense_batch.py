"""to_dense_batch gives PyG's results and gradients."""

import pytest
import torch
import torch_geometric
from hypothesis import given, settings
from hypothesis import strategies as st

import gcnrt

BOTH = gcnrt.utils.to_dense_batch, torch_geometric.utils.to_dense_batch


@settings(max_examples=60)
@given(
    st.lists(st.integers(0, 5), min_size=1, max_size=5).filter(any),
    st.lists(st.integers(0, 3), max_size=2),
    st.sampled_from([torch.float32, torch.int64, torch.bool]),
    st.sampled_from([0.0, -3, 1.5]),
    st.none() | st.integers(0, 7),
    st.none() | st.integers(5, 7),
    st.booleans(),
)
def test_it_is_pygs(device, counts, row_shape, dtype, fill, length, graphs, has_batch):
    batch = torch.repeat_interleave(torch.tensor(counts, device=device)) if has_batch else None
    x = (torch.randn(sum(counts), *row_shape, device=device) * 9).to(dtype).requires_grad_(dtype.is_floating_point)
    found = [[*function(x, batch, fill, length, graphs)] for function in BOTH]
    for each in found if x.requires_grad else ():
        each += torch.autograd.grad(each[0].cumsum(1).square().sum(), x)
    torch.testing.assert_close(*found, rtol=0, atol=0)


def test_a_learned_fill_value_gets_its_gradient(device):
    x, batch = torch.randn(4, 3, device=device), torch.tensor([0, 2, 2, 2], dtype=torch.int32, device=device)
    fill = torch.tensor(2.0, device=device, requires_grad=True)
    rows, mask = gcnrt.utils.to_dense_batch(x, batch, fill)
    assert torch.equal(rows[mask], x) and torch.autograd.grad(rows.sum(), fill) == (5 * 3,)


def test_no_nodes_give_padding_alone(device):
    x, batch = torch.empty(0, 3, device=device), torch.empty(0, dtype=torch.int64, device=device)
    torch.testing.assert_close(*[function(x, batch, 1.0, batch_size=2) for function in BOTH])


@pytest.mark.parametrize(
    ("batch", "options"), [([0, 1, 2], {"batch_size": 2}), ([-1, 0, 0], {}), ([0, 0], {}), ([0, 0, 0, 0], {})]
)
def test_a_batch_that_does_not_fit_is_refused(batch, options):
    with pytest.raises(RuntimeError):
        gcnrt.utils.to_dense_batch(torch.ones(3, 2), torch.tensor(batch), **options)


def test_pygs_experimental_mode_can_forbid_missing_sizes():
    x, batch = torch.ones(3, 2), torch.tensor([0, 0, 1])
    with torch_geometric.experimental_mode("disable_dynamic_shapes"):
        with pytest.raises(ValueError, match="'max_num_nodes' needs to be set"):
            gcnrt.utils.to_dense_batch(x, batch, batch_size=2)
        assert gcnrt.utils.to_dense_batch(x, batch, 0.0, 4, 2)[0].shape == (2, 4, 2)
