"""Second derivatives and forward mode, against finite differences."""

import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch_features.cases import CASES, REDUCTIONS, assert_close, batch, models

import gcnrt

# Atomics reorder sums on a GPU, so two backward passes may differ in the last bits.
CHECKS = {"nondet_tol": 1e-10, "fast_mode": True, "check_batched_grad": True}


def check_two_orders(function, *inputs):
    inputs = [each.detach().requires_grad_() for each in inputs]
    assert gradcheck(function, inputs, check_forward_ad=True, check_batched_forward_grad=True, **CHECKS)
    assert gradgradcheck(function, inputs, check_fwd_over_rev=True, **CHECKS)


@pytest.mark.parametrize("weights", ["none", "constant", "learned", "the graph's", "only the weights"])
@pytest.mark.parametrize("normalised", [False, True])
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_aggregate_has_two_orders_of_derivatives(device, reduce, normalised, weights):
    x, edges, weight = batch(device, dtype=torch.float64)

    def aggregate(x, own=None, factor=None):
        graph = gcnrt.Graph(edges, len(x), own)
        return gcnrt.aggregate(graph.gcn_norm() if normalised else graph, x, factor, reduce)

    check_two_orders(
        *{
            "none": (aggregate, x),
            "constant": (lambda x: aggregate(x, weight), x),
            "learned": (lambda x, factor: aggregate(x, None, factor), x, weight),
            "the graph's": (aggregate, x, weight),
            "only the weights": (lambda own, factor: aggregate(x, own, factor), weight, weight + 1),
        }[weights]
    )


@pytest.mark.parametrize("learn_x", [True, False])
@pytest.mark.parametrize("case", [case for case in CASES if case not in REDUCTIONS])
def test_layers_have_two_orders_of_derivatives(device, case, learn_x):
    model, _ = models(case, device, torch.float64)
    x, edges, weight = batch(device, dtype=torch.float64)
    parameters = dict(model.named_parameters())

    def run(first, *values):
        inputs = first if learn_x else x, edges, weight
        return torch.func.functional_call(model, dict(zip(parameters, values, strict=True)), inputs) * first.mean()

    check_two_orders(run, x.clone(), *parameters.values())


@pytest.mark.parametrize("case", CASES)
def test_a_gradient_penalty_matches(device, case):
    x, edges, weight = batch(device)

    def penalised(model):
        inputs = [x.clone().requires_grad_(), weight.clone().requires_grad_()]
        (slope,) = torch.autograd.grad(model(inputs[0], edges, inputs[1]).sin().sum(), inputs[0], create_graph=True)
        return torch.autograd.grad(slope.square().mean(), [*inputs, *model.parameters()], materialize_grads=True)

    assert_close(*map(penalised, models(case, device)))


@pytest.mark.parametrize("case", ["GCNConv weighted", "GraphConv", "mean"])
def test_dual_weights_are_not_mistaken_for_cached_ones(device, case):
    x, edges, weight = batch(device)

    def tangent(model):
        model(x, edges, weight)
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(model(x, edges, forward_ad.make_dual(weight, weight.cos()))).tangent

    assert_close(*map(tangent, models(case, device)))
