"""The conv op: its one call into C++, and its decomposition, against dense products."""

import itertools

import pytest
import torch
from reference import random_edges

import gcnrt
from gcnrt._native import C
from gcnrt.choice import Choice
from gcnrt.ops import Propagation, conv
from gcnrt.ops.epilogue import Epilogue

NODES, WIDTH = 40, 6
EPILOGUES = [Epilogue(), Epilogue("relu"), Epilogue("none", 0.3), Epilogue("relu", 0.3)]
ROOTS = [None, "x", "other", "residual"]
KINDS = ["plain", "first", "last", "sample", "sparse"]


def problem(device, kind, root):
    """(conv's function of the leaves, a dense reference, the leaves)"""
    torch.manual_seed(0)
    edges = random_edges(NODES, 9 if kind == "sample" else NODES, 120, order="by_target").index.to(device)
    matrix = torch.zeros(NODES, NODES).to(device, torch.float64)
    matrix.index_put_((edges[1], edges[0]), matrix.new_ones(1), accumulate=True)
    width = WIDTH if kind in ("plain", "sparse") else 4
    shapes = {"x": (NODES, WIDTH), "bias": (width,)}
    shapes |= {} if kind in ("plain", "sparse") else {"weight": (width, WIDTH)}
    shapes |= {"root": (NODES, WIDTH if root == "other" else width)} if root in ("other", "residual") else {}
    shapes |= {"root_weight": (width, WIDTH)} if root in ("x", "other") else {}
    leaves = {name: torch.randn(shape).to(matrix).requires_grad_() for name, shape in shapes.items()}
    propagation = Propagation(gcnrt.Graph(edges, NODES), "sum", Choice())

    def ours(epilogue, x, **others):
        others |= {"root": x} if root == "x" else {}
        rows = gcnrt.maxk(x, 2) if kind == "sparse" else x
        return conv(propagation, rows, epilogue=epilogue, first={"first": True, "last": False}.get(kind), **others)

    def dense(epilogue, x, bias, weight=None, root_weight=None, **others):
        y = matrix @ (x * (x >= x.topk(2).values[:, 1:]) if kind == "sparse" else x)
        y = bias + (y if weight is None else y @ weight.t())
        if root is not None:
            y = y + (others["root"] if root_weight is None else others.get("root", x) @ root_weight.t())
        return torch.nn.functional.dropout(y.relu() if epilogue.activation == "relu" else y, epilogue.dropout)

    return ours, dense, leaves


def derivatives(function, epilogue, leaves, order):
    torch.manual_seed(1)
    found = [function(epilogue, **leaves)]
    for step in range(order):
        loss = sum(each.sin().sum() for each in found[-len(leaves) :])
        found += torch.autograd.grad(loss, [*leaves.values()], create_graph=step + 1 < order)
    return found


@pytest.mark.parametrize("kind, root", list(itertools.product(KINDS, ROOTS)))
@pytest.mark.parametrize("epilogue", EPILOGUES, ids=str)
@pytest.mark.parametrize("order", [1, 2])
def test_one_node_gives_the_dense_result_and_derivatives_with_torchs_masks(device, kind, root, epilogue, order):
    ours, dense, leaves = problem(device, kind, root)
    found = derivatives(ours, epilogue, leaves, order)
    assert found[0].grad_fn.name() == "FusedBackward"
    torch.testing.assert_close(found, derivatives(dense, epilogue, leaves, order))


@pytest.mark.parametrize("kind, root", list(itertools.product(KINDS, ROOTS)))
def test_the_decomposition_gives_the_same(device, kind, root):
    ours, dense, leaves = problem(device, kind, root)

    def gradients(function):
        return torch.func.grad(lambda given: function(Epilogue("relu"), **given).sin().sum())(leaves)

    torch.testing.assert_close(gradients(ours), gradients(dense))


@pytest.mark.parametrize("kind", ["plain", "first"])
def test_what_pyg_does_not_save_may_be_overwritten_before_the_backward_pass(device, kind):
    ours, dense, leaves = problem(device, kind, "residual")
    expected = torch.autograd.grad(dense(Epilogue(), **leaves).sum(), leaves["bias"])
    given = leaves | {"x": leaves["x"].detach().clone(), "root": leaves["root"] * 1}
    y = ours(Epilogue(), **given)
    given["x"].zero_(), given["root"].zero_(), y.add_(1)
    torch.testing.assert_close(torch.autograd.grad(y.sum(), leaves["bias"]), expected)


def test_the_weights_gradient_is_differentiable_although_x_was_not_saved(device):
    ours, dense, leaves = problem(device, "first", None)
    x = leaves.pop("x").detach()
    found, expected = (
        derivatives(lambda e, f=f, **rest: f(e, x, **rest), Epilogue(), leaves, 2) for f in (ours, dense)
    )
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize(
    "widths, wants_grad_x, counts, first",
    [
        ((16, 64), True, (1000, 1000, 5000), True),
        ((64, 16), False, (1000, 1000, 5000), False),
        ((64, 64), False, (1000, 1000, 5000), True),
        ((64, 64), True, (1000, 1000, 5000), False),
        ((64, 16), True, (0, 0, 0), False),
        ((256, 128), True, (100_000, 10_000, 100_000), True),  # A sample: few targets are left to project.
        ((128, 256), True, (1000, 100_000, 100_000), False),
    ],
)
def test_the_analyzer_orders_the_steps_by_their_work(widths, wants_grad_x, counts, first):
    assert C.aggregates_first(*widths, wants_grad_x, *counts) is first
