"""SplineConv, its basis and its weighting, against SciPy's B-splines and a dense product."""

import copy
import math

import pytest
import torch
import torch_geometric.nn
from geometry_reference import spline_shares
from torch.autograd import gradcheck, gradgradcheck

import gcnrt
from gcnrt.nn.conv.spline_conv import spline_basis

pytestmark = pytest.mark.filterwarnings("ignore:We do not recommend")
SIZES, ARE_OPEN = [5, 4, 6], [1, 0, 1]


def kernel(device):
    return torch.tensor(SIZES, device=device), torch.tensor(ARE_OPEN, dtype=torch.uint8, device=device)


@pytest.mark.sanitized
@pytest.mark.parametrize("degree", [1, 2, 3])
def test_the_basis_is_scipys(device, degree):
    pseudo = torch.cat([torch.rand(40, 3), torch.randint(13, (40, 3)) / 12]).to(device)  # On the knots and ends too.
    basis, index = spline_basis(pseudo, *kernel(device), degree)
    shares = basis.new_zeros(80, math.prod(SIZES)).scatter_add(1, index, basis)
    torch.testing.assert_close(shares.cpu(), spline_shares(pseudo, SIZES, ARE_OPEN, degree).float(), rtol=0, atol=1e-6)


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_the_basis_has_derivatives_of_any_order(device, degree):
    def basis(pseudo):
        return spline_basis(pseudo, *kernel(device), degree)[0]

    pseudo = torch.rand(3, 3, dtype=torch.float64, device=device, requires_grad=True)
    assert gradcheck(basis, pseudo, fast_mode=True) and gradgradcheck(basis, pseudo, fast_mode=True)
    torch.testing.assert_close(torch.func.jacfwd(basis)(pseudo), torch.func.jacrev(basis)(pseudo))


@pytest.mark.parametrize("aggr", ["mean", "add", "max"])
@pytest.mark.parametrize("edges", [0, 90])
def test_the_layer_matches_a_dense_product_and_pygs_own_code(device, aggr, edges):
    theirs = torch_geometric.nn.SplineConv((4, 2), 5, 3, SIZES, ARE_OPEN, degree=2, aggr=aggr).to(device).double()
    ours = gcnrt.accelerate(copy.deepcopy(theirs))
    x, root, pseudo = (torch.rand(*shape, device=device).double() for shape in ((12, 4), (9, 2), (edges, 3)))
    edge_index = torch.stack([torch.randint(12, (edges,)), torch.randint(8, (edges,))]).to(device)
    for _ in range(2):
        results = []
        for layer in ours, theirs:
            y = layer((x.requires_grad_(), root), edge_index, pseudo.requires_grad_())
            results.append((y, *torch.autograd.grad(y.square().sum(), [x, pseudo, *layer.parameters()])))
        torch.testing.assert_close(*results)
        shares = spline_shares(pseudo, SIZES, ARE_OPEN, 2).to(device) if edges else x.new_zeros(0, math.prod(SIZES))
        messages = torch.einsum("ek,ei,kio->eo", shares, x[edge_index[0]], ours.weight)
        reduced = torch_geometric.utils.scatter(messages, edge_index[1], 0, 9, aggr)
        torch.testing.assert_close(results[0][0], reduced + ours.lin(root) + ours.bias)
        pseudo.data.uniform_()  # What was kept for the old values must not serve these.
    assert type(ours) is gcnrt.nn.SplineConv and ("PyG's code" in str(gcnrt.report(ours))) == (aggr == "max")


@pytest.mark.parametrize("value", [math.nan, math.inf, -0.7])
def test_an_edge_outside_the_spline_is_named(device, value):
    layer, pseudo = gcnrt.nn.SplineConv(2, 2, 1, 5).to(device), torch.tensor([[0.5], [value]], device=device)
    with pytest.raises(ValueError, match="edge 1 lies outside the spline"):
        layer(torch.rand(2, 2, device=device), torch.tensor([[0, 1], [1, 0]], device=device), pseudo)
