"""Maxima and minima, and how tied edges share a gradient."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference import DTYPES, edges, laid_out, layouts, random_edges, widths

import gcnrt
from gcnrt.choice import Choice
from gcnrt.ops import Propagation, conv

both_reductions = pytest.mark.parametrize("reduce", ["max", "min"])


@both_reductions
@pytest.mark.parametrize("kernel", ["sag", "spmm"])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@given(edges(), widths(), layouts(), st.booleans())
def test_extremes_equal_torchs_exactly(reduce, kernel, dtype, device, given, width, layout, weighted):
    weight = torch.randn(given.count).to(dtype) if weighted else None
    x = laid_out(torch.randn(given.sources, width, dtype=dtype, device=device), layout)
    y = gcnrt.aggregate(given.graph(device, weight), x, reduce=reduce, kernel=kernel, group_size=16)
    assert torch.equal(y.cpu(), given.scatter(x.cpu(), weight, reduce))


@both_reductions
@given(edges(), widths(), st.booleans())
def test_ties_share_gradients_as_in_torch(reduce, device, given, width, weighted):
    x = torch.randint(-2, 3, (given.sources, width)).double().requires_grad_()
    weight = torch.randint(-1, 3, (given.count,)).double().requires_grad_() if weighted else None
    upstream = torch.randn(given.targets, width, dtype=torch.float64)
    ours = gcnrt.aggregate(given.graph(device), x.to(device), weight.to(device) if weighted else None, reduce).cpu()
    inputs = (x, weight) if weighted else (x,)
    expected = torch.autograd.grad(given.scatter(x, weight, reduce), inputs, upstream)
    torch.testing.assert_close(torch.autograd.grad(ours, inputs, upstream), expected)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_the_gradient_finds_the_winner_after_rounding(device, dtype):
    given = random_edges(40, 30, 300)
    x = torch.randn(40, 8, dtype=dtype, device=device, requires_grad=True)
    weight = (torch.rand(300) + 0.5).to(dtype)
    (ours,) = torch.autograd.grad(gcnrt.aggregate(given.graph(device, weight), x, reduce="max").sum(), x)
    (theirs,) = torch.autograd.grad(given.scatter(x.cpu(), weight, "max").sum(), x)
    assert torch.equal(ours != 0, theirs != 0)


@both_reductions
def test_a_nan_wins(device, reduce):
    graph = gcnrt.Graph(torch.tensor([[0, 1, 2, 0], [0, 0, 0, 1]], device=device), 3)
    y = gcnrt.aggregate(graph, torch.tensor([1.0, float("nan"), 3.0], device=device), reduce=reduce)
    torch.testing.assert_close(y.cpu(), torch.tensor([float("nan"), 1, 0]), equal_nan=True)


def test_on_request_the_first_of_tied_edges_gets_the_whole_gradient(device):
    graph = gcnrt.Graph(torch.tensor([[1, 0, 2], [2, 2, 2]], device=device))
    x = torch.tensor([[5.0], [5.0], [1.0]], device=device, requires_grad=True)
    y = conv(Propagation(graph, "max", Choice(), first_wins=True), x)
    y.sum().backward()
    assert y.flatten().tolist() == [0, 0, 5]
    assert x.grad.flatten().tolist() == [0, 1, 0]


def test_more_ties_than_float16_can_count_still_share_the_gradient(device):
    leaves = torch.arange(2**17, device=device)
    x = torch.ones(2**17, 1, dtype=torch.float16, device=device, requires_grad=True)
    y = gcnrt.aggregate(gcnrt.Graph(torch.stack([leaves, leaves * 0]), (2**17, 1)), x, reduce="max")
    y.backward(torch.full_like(y, 1024))
    assert x.grad.unique().tolist() == [2**-7]
