"""`gcnrt.aggregate` of sparse features, and its gradient, against dense matrices."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference import DTYPES, assert_as_accurate_as_torch, clustered_edges, edges, gcn_matrix, random_edges
from sparse_reference import every_form, keep_largest, random_columns, scattered

import gcnrt
from gcnrt._native import C

sizes = st.sampled_from([(256, 32), (1, 1), (7, 3), (64, 8), (41, 13), (100, 16), (128, 70), (300, 36), (40, 40)])


def value_and_gradient(multiply, values, upstream):
    values = values.detach().requires_grad_()
    y = multiply(values)
    return y, torch.autograd.grad(y, values, upstream.to(y))[0]


@pytest.mark.parametrize("kernel", ["auto", "sag", "sag_push", "spmm"])
@given(edges(), sizes, st.sampled_from(DTYPES), st.booleans(), st.sampled_from([None, 3]))
def test_sums_of_integers_are_exact_until_they_are_stored(kernel, device, given, size, dtype, weighted, group_size):
    width, k = size
    values, upstream, weight = (
        torch.randint(-3, 4, shape).double() for shape in ((given.sources, k), (given.targets, width), (given.count,))
    )
    columns, weight = random_columns(given.sources, k, width), weight if weighted else None
    graph, settings = given.graph(device, weight), {"kernel": kernel, "group_size": group_size}
    ours = value_and_gradient(
        lambda v: gcnrt.aggregate(graph, gcnrt.CBSR(v, columns.to(device), width), **settings),
        values.to(device, dtype),
        upstream,
    )
    exact = value_and_gradient(lambda v: given.dense(weight) @ scattered(v, columns, width), values, upstream)
    assert all(torch.equal(result.cpu(), expected.to(dtype)) for result, expected in zip(ours, exact, strict=True))


@pytest.mark.parametrize("kernel", ["sag", "sag_push"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("reduce", "weighted"), [("sum", True), ("mean", True), ("mean", False)])
def test_results_and_gradients_are_as_accurate_as_torchs(kernel, device, dtype, reduce, weighted):
    given = random_edges(300, 200, 9000)
    values, columns = torch.randn(300, 16).to(dtype), random_columns(300, 16, 48)
    weight, upstream = torch.randn(given.count) if weighted else None, torch.randn(200, 48).to(dtype)
    graph = given.graph(device, weight)
    ours = value_and_gradient(
        lambda v: gcnrt.aggregate(graph, gcnrt.CBSR(v, columns, 48).to(device), reduce=reduce, kernel=kernel),
        values,
        upstream,
    )
    torchs, exact = (
        value_and_gradient(lambda v: given.scatter(scattered(v, columns, 48), weight, reduce), each, upstream)
        for each in (values, values.double())
    )
    for results in zip(ours, torchs, exact, strict=True):
        assert_as_accurate_as_torch(*results)


@given(edges(square=True), sizes, st.booleans(), st.booleans(), st.sampled_from([0, 5]))
def test_every_form_applies_gcns_scales_and_loops(device, given, size, weighted, loops, group_size):
    (width, k), nodes = size, given.targets
    weight = torch.rand(given.count) + 0.5 if weighted else None
    native, matrix = given.graph(device, weight).gcn_norm(loops)._native(), gcn_matrix(given, weight, loops)
    values, columns = torch.randn(nodes, k), random_columns(nodes, k, width)
    kept, bias, upstream = gcnrt.CBSR(values, columns, width).to(device), torch.randn(width), torch.randn(nodes, width)
    # Repeated edges round the same way each time, so the error may grow with the longest sum.
    bound = (8 + max(given.dense().sum(side).max() for side in (0, 1)) / 4) * torch.finfo(torch.float32).eps
    expected = matrix @ scattered(values, columns, width).double() + bias
    for form in every_form(native, width, k, torch.float32, False, group_size):
        y = C.spgemm(native, kept.values, kept.indices, width, bias.to(device), *form)
        assert (y.cpu() - expected).norm() <= bound * expected.norm()
    expected = (matrix.t() @ upstream.double()).gather(1, columns)
    for form in every_form(native, width, k, torch.float32, True, group_size):
        gradient = C.sspmm(native, upstream.to(device), kept.indices, *form)
        assert (gradient.cpu() - expected).norm() <= bound * expected.norm()


@pytest.mark.parametrize(("reduce", "shape"), [("max", (30, 12)), ("min", (30, 12)), ("mean", (2, 30, 12))])
def test_extremes_and_batches_count_the_zeros_too(device, reduce, shape):
    given, x = random_edges(30, 20, 100), torch.randn(shape)
    expected = torch.stack([given.scatter(each, reduce=reduce) for each in keep_largest(x, 3).view(-1, 30, 12)])
    y = gcnrt.aggregate(given.graph(device), gcnrt.maxk(x.to(device), 3), reduce=reduce)
    torch.testing.assert_close(y.cpu(), expected.view(*shape[:-2], 20, 12))


@pytest.mark.parametrize("kernel", ["sag", "sag_push", "spmm_tc"])
def test_an_infinity_reaches_only_its_own_column_of_true_neighbours(device, kernel):
    given, columns = random_edges(40, 40, 90), random_columns(40, 12, 64)
    values, upstream = torch.randn(40, 12), torch.randn(40, 64)
    values[0, 0] = upstream[0, 0] = upstream[1] = float("inf")
    graph = given.graph(device)
    ours = value_and_gradient(
        lambda v: gcnrt.aggregate(graph, gcnrt.CBSR(v, columns, 64).to(device), kernel=kernel), values, upstream
    )
    expected = value_and_gradient(lambda v: given.scatter(scattered(v, columns, 64)), values, upstream)
    torch.testing.assert_close(ours, expected, check_device=False)


@pytest.mark.parametrize("kernel", ["sag", "sag_push", "spmm"])
def test_indices_spoilt_after_the_check_harm_only_the_last_column(device, kernel):
    given, x = clustered_edges(), torch.randn(150, 20, dtype=torch.float64, device=device, requires_grad=True)
    kept = gcnrt.maxk(x, 4)
    expected = given.scatter(kept.to_dense().cpu())
    kept.indices.data[kept.indices == 19] = 255
    y = gcnrt.aggregate(given.graph(device), kept, kernel=kernel)
    torch.testing.assert_close(y[:, :19].cpu(), expected[:, :19])
    assert torch.autograd.grad(y.sum(), x)[0].isfinite().all()


def test_deterministic_mode_gives_the_same_bits_on_every_call(device):
    graph, x = random_edges(300, 300, 20_000, "hubs").graph(device), torch.randn(300, 256, device=device)
    torch.use_deterministic_algorithms(True)
    try:
        first, *later = (
            value_and_gradient(lambda v: gcnrt.aggregate(graph, gcnrt.maxk(v, 32)), x, x) for _ in range(4)
        )
        assert gcnrt.explain_maxk(graph, 256, 32, backward=True).repeatable
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(torch.equal(a, b) for results in later for a, b in zip(first, results, strict=True))


def test_rows_too_wide_for_shared_memory_are_still_summed(device):
    given, x = random_edges(9, 9, 30), torch.randn(9, 30_000)
    ours = value_and_gradient(lambda v: gcnrt.aggregate(given.graph(device), gcnrt.maxk(v.to(device), 5)), x, x)
    expected = value_and_gradient(lambda v: given.scatter(keep_largest(v, 5)), x, x)
    torch.testing.assert_close(ours, expected, check_device=False)


@pytest.mark.parametrize(("rows", "error"), [(9, IndexError), (11, ValueError)])
def test_features_of_another_graph_are_refused(device, rows, error):
    with pytest.raises(error, match=f"x has {rows} rows, but the graph has 10 source nodes"):
        gcnrt.aggregate(random_edges(10, 10, 30).graph(device), gcnrt.maxk(torch.ones(rows, 4, device=device), 2))


def test_weights_for_each_head_apply_to_the_expanded_rows(device):
    edge_index, x, weight = random_edges(10, 10, 40).index, torch.randn(10, 8), torch.randn(40, 2)
    y = gcnrt.aggregate(gcnrt.Graph(edge_index.to(device), 10), gcnrt.maxk(x.to(device), 3), weight.to(device))
    messages = keep_largest(x, 3)[edge_index[0]] * weight.repeat_interleave(4, dim=1)
    torch.testing.assert_close(y.cpu(), torch.zeros(10, 8).index_add(0, edge_index[1], messages))
