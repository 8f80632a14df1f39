"""Sums and means: every kernel, type and device against a dense float64 product."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference import (
    DTYPES,
    KERNELS,
    Edges,
    assert_as_accurate_as_torch,
    assert_as_accurate_over_draws,
    edges,
    gcn_matrix,
    laid_out,
    layouts,
    random_edges,
    skip_if_impossible,
    widths,
)

import gcnrt
from gcnrt.choice import Choice
from gcnrt.ops import Propagation, conv

every_kernel = pytest.mark.parametrize("kernel", KERNELS)
every_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)


def assert_product_is_as_accurate_as_torch(ours, theirs, matrix, new_x):
    """Forward and backward."""

    def draw():
        x = new_x().requires_grad_()
        upstream = torch.randn(len(matrix), x.shape[1], dtype=x.dtype)
        outputs = [ours(x), theirs(x.cpu())]
        gradients = [torch.autograd.grad(y, x, upstream.to(y.device))[0] for y in outputs]
        return (*outputs, matrix @ x.detach().cpu().double()), (*gradients, matrix.t() @ upstream.double())

    assert_as_accurate_over_draws(draw)


@every_kernel
@every_dtype
@given(edges(), widths(), layouts(), st.booleans(), st.sampled_from(["sum", "mean"]))
def test_result_and_gradient_match_a_dense_product(kernel, dtype, device, given, width, layout, weighted, reduce):
    skip_if_impossible(kernel, device, dtype)
    weight = torch.randn(given.count).to(dtype) if weighted else None
    graph, matrix = given.graph(device, weight), given.dense(weight)
    assert_product_is_as_accurate_as_torch(
        lambda x: gcnrt.aggregate(graph, x, reduce=reduce, kernel=kernel),
        lambda x: given.scatter(x, weight, reduce),
        matrix / given.dense().sum(1, keepdim=True).clamp(min=1) if reduce == "mean" else matrix,
        lambda: laid_out(torch.randn(given.sources, width, dtype=dtype, device=device), layout),
    )


@every_kernel
@given(edges(square=True), widths(), st.booleans(), st.booleans(), st.booleans())
def test_gcn_norm_matches_its_formula(kernel, device, given, width, weighted, loops, improved):
    skip_if_impossible(kernel, device)
    pyg = pytest.importorskip("torch_geometric.nn.conv.gcn_conv")
    weight = torch.rand(given.count) + 0.1 if weighted else None
    graph = given.graph(device, weight).gcn_norm(loops, improved)
    index, normalized = pyg.gcn_norm(given.index.long(), weight, given.targets, improved, loops)
    assert_product_is_as_accurate_as_torch(
        lambda x: gcnrt.aggregate(graph, x, kernel=kernel),
        lambda x: Edges(index, given.targets, given.targets).scatter(x, normalized),
        gcn_matrix(given, weight, loops, 2.0 if improved and weighted else 1.0),
        lambda: torch.randn(given.targets, width, device=device),
    )


@every_kernel
def test_a_loop_that_outweighs_many_edges_does_not_round_them(kernel, device):
    """A user has no incoming edge, so its loop weighs 1, and its gradient adds 120 edges that weigh 0.03."""
    skip_if_impossible(kernel, device)
    pyg = pytest.importorskip("torch_geometric.nn.conv.gcn_conv")
    given = Edges(torch.cartesian_prod(torch.arange(1000), torch.arange(1000, 1120)).t(), 1120, 1120)
    graph, (index, normalized) = given.graph(device).gcn_norm(), pyg.gcn_norm(given.index)
    assert_product_is_as_accurate_as_torch(
        lambda x: gcnrt.aggregate(graph, x, kernel=kernel),
        lambda x: Edges(index, 1120, 1120).scatter(x, normalized),
        gcn_matrix(given),
        lambda: torch.randn(1120, 64, device=device),
    )


@every_kernel
def test_a_large_bias_does_not_round_the_edges(kernel, device):
    skip_if_impossible(kernel, device)
    given, x, bias = random_edges(50, 5, 4000), torch.randn(50, 16), torch.randn(16) + 100
    y = conv(Propagation(given.graph(device), "mean", Choice(kernel)), x.to(device), bias=bias.to(device))
    assert_as_accurate_as_torch(y, *(given.scatter(each, reduce="mean") + bias for each in (x, x.double())))


@every_dtype
@given(edges(), widths(), st.sampled_from(["sum", "mean"]))
def test_edge_weight_gradient_is_each_edges_dot_product(dtype, device, given, width, reduce):
    source, target = given.index.long()

    def draw():
        x, upstream = torch.randn(given.sources, width).to(dtype), torch.randn(given.targets, width).to(dtype)
        weight = torch.randn(given.count).to(dtype).requires_grad_()
        ours = gcnrt.aggregate(given.graph(device), x.to(device), weight.to(device), reduce).cpu()
        gradients = [torch.autograd.grad(y, weight, upstream)[0] for y in (ours, given.scatter(x, weight, reduce))]
        exact = (x.double()[source] * upstream.double()[target]).sum(1)
        return [(*gradients, exact / given.dense().sum(1)[target] if reduce == "mean" else exact)]

    assert_as_accurate_over_draws(draw)


@pytest.mark.parametrize("kernel", ["auto", "sag", "sag_push", "spmm", "spmm_tc"])
@given(widths(), st.sampled_from([1, 2, 3, 8, 33, 100_000]), st.sampled_from([32, 96, 256, 1024]))
def test_any_group_size_and_block_size_gives_the_sum(kernel, device, width, group_size, threads):
    given = random_edges(150, 130, 6000, "hubs")
    x = torch.randint(-8, 8, (150, width), device=device).float()
    y = gcnrt.aggregate(given.graph(device), x, kernel=kernel, group_size=group_size, threads_per_block=threads)
    assert torch.equal(y.cpu().double(), given.dense() @ x.cpu().double())


@every_kernel
def test_gradients_agree_with_finite_differences(kernel, device):
    skip_if_impossible(kernel, device, torch.float64)
    given = random_edges(6, 5, 14, "hubs")
    graph = given.graph(device)
    x, weight = (torch.randn(size, dtype=torch.float64, device=device, requires_grad=True) for size in ((6, 3), 14))
    assert torch.autograd.gradcheck(
        lambda *args: gcnrt.aggregate(graph, *args, "mean", kernel), (x, weight), nondet_tol=1e-12
    )


@every_kernel
@pytest.mark.parametrize("poison", [float("nan"), float("inf")])
def test_a_value_that_is_not_finite_reaches_only_its_nodes_neighbours(kernel, device, poison):
    skip_if_impossible(kernel, device)
    given = random_edges(200, 200, 5000, "blocks")
    x = torch.randn(200, 40)
    x[17, 5] = x[150, 39] = poison
    y = gcnrt.aggregate(given.graph(device), x.to(device), kernel=kernel)
    torch.testing.assert_close(y.cpu(), given.scatter(x), equal_nan=True)


@every_kernel
@pytest.mark.parametrize("magnitude", [1e-30, 1e36])
def test_extreme_magnitudes_keep_their_accuracy(kernel, device, magnitude):
    skip_if_impossible(kernel, device)
    given = random_edges(100, 100, 2000, "blocks")
    x = torch.randn(100, 32) * magnitude
    y = gcnrt.aggregate(given.graph(device), x.to(device), kernel=kernel)
    assert_as_accurate_as_torch(y, given.scatter(x), given.dense() @ x.double())


@every_kernel
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_a_long_sum_of_16_bit_values_does_not_stall(kernel, device, dtype):
    skip_if_impossible(kernel, device)
    star = Edges(torch.stack([torch.arange(1, 4097), torch.zeros(4096, dtype=torch.long)]), 4097, 4097)
    y = gcnrt.aggregate(star.graph(device), torch.ones(4097, 8, dtype=dtype, device=device), kernel=kernel)
    assert y[0].tolist() == [4096] * 8


@pytest.mark.parametrize("kernel", ["auto", "sag", "spmm", "spmm_tc"])
def test_deterministic_mode_repeats_every_bit_however_often_a_graph_is_used(kernel, device):
    skip_if_impossible(kernel, device)
    given = random_edges(1000, 10, 100_000)
    x = torch.randn(1000, 16, device=device)
    used = given.graph(device).optimize(16)
    torch.use_deterministic_algorithms(True)
    try:
        first = gcnrt.aggregate(given.graph(device), x, kernel=kernel)
        assert all(torch.equal(first, gcnrt.aggregate(used, x, kernel=kernel)) for _ in range(5))
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("shape", [(9,), (2, 9, 3), (2, 3, 9, 4), (9, 0)])
def test_leading_dimensions_are_batches(device, shape):
    given = random_edges(9, 7, 30)
    x = torch.randn(shape, dtype=torch.float64)
    torch.testing.assert_close(gcnrt.aggregate(given.graph(device), x.to(device)).cpu(), given.dense() @ x)


@every_kernel
@pytest.mark.parametrize("counts", [(0, 0), (0, 3), (3, 0), (3, 3)])
def test_a_graph_without_edges_gives_zeros(kernel, device, counts):
    skip_if_impossible(kernel, device)
    x = torch.ones(counts[0], 4, device=device, requires_grad=True)
    y = gcnrt.aggregate(random_edges(*counts, 0).graph(device), x, kernel=kernel)
    y.sum().backward()
    assert y.tolist() == [[0] * 4] * counts[1]
    assert x.grad.tolist() == [[0] * 4] * counts[0]


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_a_calls_weights_multiply_a_normalised_graphs_given_edges(device, reduce):
    index = torch.tensor([[0, 1, 1, 2], [1, 1, 2, 0]])
    factor, x = torch.tensor([2.0, 3, 4, 5]), torch.randn(3, 2)
    graph = gcnrt.Graph(index.to(device)).gcn_norm()
    with_loops = Edges(torch.cat([index, torch.tensor([[0, 2], [0, 2]])], 1), 3, 3)
    expected = with_loops.scatter(x, torch.cat([factor, torch.ones(2)]) / 2, reduce)  # Every degree is 2.
    torch.testing.assert_close(gcnrt.aggregate(graph, x.to(device), factor.to(device), reduce).cpu(), expected)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16], ids=str)
def test_two_sets_of_weights_are_multiplied_in_float32(device, dtype):
    weight = torch.tensor([255], dtype=dtype, device=device)
    graph = gcnrt.Graph(torch.tensor([[0], [0]], device=device), 1, weight)
    assert gcnrt.aggregate(graph, torch.ones(1, device=device), weight).item() == 255 * 255
