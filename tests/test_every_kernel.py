"""A small run of every GPU kernel, quick enough for compute-sanitizer: see `make sanitize`."""

import pytest
import torch
from reference import assert_near, clustered_edges, gcn_matrix, random_edges

import gcnrt
from gcnrt._native import C
from gcnrt.choice import Choice
from gcnrt.ops import Propagation, conv

pytestmark = [pytest.mark.gpu, pytest.mark.sanitized]
SHAPES = [(torch.float32, 136), (torch.float32, 7), (torch.float64, 6), (torch.float16, 40), (torch.bfloat16, 13)]


@pytest.mark.parametrize(("dtype", "width"), SHAPES, ids=str)
@pytest.mark.parametrize("weighted", [False, True])
def test_each_compiled_form_of_each_kernel(dtype, width, weighted):
    given = clustered_edges()
    given.index = given.index[:, given.index[0] != given.index[1]]
    weight = torch.rand(given.count) + 0.5 if weighted else None
    native, x = given.graph("cuda", weight).gcn_norm()._native(), torch.randn(150, width).to(dtype)
    forms = {}
    for candidate in C.rank(native.problem(width, dtype, True), True):
        each, row_group = candidate.settings, candidate.settings.row_group
        form = (
            each.kernel,
            each.tma,
            each.algorithm,
            each.min_column_edges,
            row_group.packed,
            row_group.vectors,
            row_group.in_flight,
        )
        if form not in forms or each.group_size < forms[form].group_size:  # Small groups split rows.
            forms[form] = each
    for settings in forms.values():
        settings.rounds = 1 + weighted * (settings.kernel.name == "spmm")
        y = torch.empty_like(x, device="cuda")
        native.time_us(x.cuda(), y, settings, 0)
        assert_near(y, gcn_matrix(given, weight) @ x.double())


@pytest.mark.parametrize(("dtype", "width"), SHAPES, ids=str)
@pytest.mark.parametrize("reduce", ["mean", "max"])
@pytest.mark.parametrize("kernel", ["sag", "spmm"])
def test_gradients_of_features_and_weights(dtype, width, reduce, kernel):
    given = clustered_edges()
    x = torch.randint(-3, 4, (150, width)).double().requires_grad_()
    weight = torch.randint(1, 3, (given.count,)).double().requires_grad_()
    y = gcnrt.aggregate(given.graph("cuda"), x.to("cuda", dtype), weight.cuda(), reduce, kernel, group_size=2)
    expected = torch.autograd.grad(given.scatter(x, weight, reduce).sum(), (x, weight))
    for ours, exact in zip(torch.autograd.grad(y.sum(), (x, weight)), expected, strict=True):
        assert_near(ours.to(dtype), exact)


@pytest.mark.parametrize(("nodes", "width"), [(5, 3), (20_000, 2), (9000, 7), (3000, 24), (700, 300), (2000, 67)])
def test_the_bias_gradient_is_the_sum_of_the_rows(nodes, width):
    graph = random_edges(nodes, nodes, nodes).graph("cuda")
    weight, bias = torch.ones(width, 4, device="cuda"), torch.zeros(width, device="cuda", requires_grad=True)
    upstream = torch.randint(-9, 10, (nodes, width), device="cuda").float()
    conv(Propagation(graph, "sum", Choice()), torch.ones(nodes, 4, device="cuda"), weight, bias).backward(upstream)
    assert torch.equal(bias.grad, upstream.sum(0))


def test_the_autotuning_of_optimize():
    given, x = clustered_edges(), torch.randn(150, 16)
    assert_near(gcnrt.aggregate(given.graph("cuda").optimize(16), x.cuda()), given.scatter(x.double()))


def test_first_winners_checksums_and_the_way_back_from_nan():
    given = clustered_edges()
    x = torch.randn(150, 8)
    x[3, 3] = float("nan")
    graph, on_gpu = given.graph("cuda"), x.cuda().requires_grad_()
    torch.testing.assert_close(gcnrt.aggregate(graph, on_gpu, kernel="spmm_tc").cpu(), given.scatter(x), equal_nan=True)
    largest = conv(Propagation(graph, "max", Choice(), first_wins=True), on_gpu)
    torch.testing.assert_close(largest.cpu(), given.scatter(x, reduce="max"), equal_nan=True)
    first, second, other = C.stamps_of([given.index.cuda(), given.index.cuda(), given.index.cuda() + 1])
    assert first == second != other
