"""Aggregation and layers under `options(precision=...)`."""

import mx_reference as reference
import pytest
import torch
from reference import Edges, gcn_matrix

import gcnrt
from gcnrt import mx

PRECISIONS = ["int8", "fp8", "bf16"]
TILE_BITS = 16


def edges_with_a_hub(sources=90, targets=70):
    """The last target has no edge."""
    index = torch.stack([torch.randint(sources, (900,)), torch.randint(targets - 1, (900,))])
    index[1, :300] = 3
    return Edges(index, sources, targets)


def assert_is_product(y, left, right, bias=0, bits=19):
    """Within the rounding of float32 sums. Tensor cores keep 16 bits of each term, so their tests give `bits`."""
    error = (y.detach().cpu() - (left @ right + bias)).abs()
    assert (error <= 2.0**-bits * (left.abs() @ right.abs() + abs(bias))).all()


@pytest.mark.parametrize("settings", [{}, {"kernel": "spmm"}, {"group_size": 4}], ids=str)
@pytest.mark.parametrize("width", [16, 47, 256, 600])
@pytest.mark.parametrize("precision", PRECISIONS)
def test_both_passes_sum_rounded_rows_in_float32(device, precision, width, settings):
    edges, weight = edges_with_a_hub(), torch.randn(900)
    x, gradient = reference.uneven(90, width).to(device).requires_grad_(), reference.uneven(70, width)
    with gcnrt.options(precision=precision):
        y = gcnrt.aggregate(edges.graph(device, weight.abs()), x, **settings)
    y.backward(gradient.to(device))
    matrix = edges.dense(weight.abs())
    assert_is_product(y, matrix, reference.rounded(x, precision))
    assert_is_product(x.grad, matrix.t(), reference.rounded(gradient, precision))


@pytest.mark.sanitized
@pytest.mark.parametrize("scaling", reference.ALONG_ROWS)
@pytest.mark.parametrize("element", reference.DTYPES)
def test_a_quantised_matrix_is_gathered_as_it_is(device, element, scaling):
    edges = edges_with_a_hub(200)
    x = mx.quantize(reference.uneven(200, 150).to(device), element, scaling, "e8m0")
    means = edges.dense() / edges.dense().sum(1, keepdim=True).clamp(min=1)
    assert_is_product(gcnrt.aggregate(edges.graph(device), x, reduce="mean"), means, reference.values_of(x))


@pytest.mark.sanitized
@pytest.mark.parametrize("kernel", ["sag", "spmm", "spmm_tc", "sag_push"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("width", [20, 47, 200])
@pytest.mark.parametrize("precision", [*PRECISIONS, "e5m2"])
def test_every_kernel_sums_the_same_rows_with_gcns_weights(device, precision, width, weighted, kernel):
    index = (torch.rand(300, 300) < torch.rand(300, 1) ** 4).fill_diagonal_(False).nonzero().t()
    edges, weight = Edges(index, 300, 300), torch.rand(index.shape[1]) if weighted else None
    graph, x = edges.graph(device, weight).gcn_norm(), reference.uneven(300, width).to(device)
    if precision == "e5m2":
        x = mx.quantize(x, "e5m2")
    with gcnrt.options(precision=None if precision == "e5m2" else precision):
        y = gcnrt.aggregate(graph, x, kernel=kernel)
    rows = reference.values_of(x) if precision == "e5m2" else reference.rounded(x, precision)
    assert_is_product(y, gcn_matrix(edges, weight), rows, bits=TILE_BITS if kernel == "spmm_tc" else 19)


@pytest.mark.parametrize("kernel", ["sag", "spmm_tc"])
@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_nan_reaches_only_its_neighbours(device, precision, kernel):
    edges, x = edges_with_a_hub(), torch.randn(90, 40)
    x[5, 0] = torch.nan
    with gcnrt.options(precision=precision):
        y = gcnrt.aggregate(edges.graph(device), x.to(device), kernel=kernel).cpu()
    reached = edges.dense()[:, 5] > 0
    assert torch.equal(y[:, 0].isnan(), reached)
    assert_is_product(
        y[~reached], edges.dense()[~reached], reference.rounded(x.nan_to_num(), precision), bits=TILE_BITS
    )


@pytest.mark.gpu
@pytest.mark.parametrize("precision", PRECISIONS)
def test_trials_choose_among_kernels_that_read_narrow_rows(precision):
    edges, x = edges_with_a_hub(), torch.randn(90, 256, device="cuda")
    graph = edges.graph("cuda")
    with gcnrt.options(precision=precision):
        step = gcnrt.capture(lambda: gcnrt.aggregate(graph, x))
        for _ in range(6):
            assert_is_product(step(), edges.dense(), reference.rounded(x, precision), bits=TILE_BITS)


@pytest.mark.gpu
def test_a_captured_step_follows_the_precision():
    index, layer = edges_with_a_hub(70).index.cuda(), gcnrt.nn.GCNConv(40, 24).cuda()
    x = torch.randn(70, 40, device="cuda")

    def step():
        layer.zero_grad()
        layer(x, index).square().sum().backward()
        return layer.lin.weight.grad.clone()

    captured = gcnrt.capture(step)
    for precision in "int8", "float32":
        with gcnrt.options(precision=precision):
            for _ in range(6):
                torch.testing.assert_close(captured().clone(), step(), rtol=1e-4, atol=1e-3)


def test_a_layers_product_emits_the_rows_that_are_summed(device):
    edges, layer = edges_with_a_hub(70), gcnrt.nn.GCNConv(40, 24).to(device)
    torch.nn.init.normal_(layer.bias)
    x, gradient = torch.randn(70, 40, device=device, requires_grad=True), torch.randn(70, 24)
    with gcnrt.options(precision="int8"):
        y = layer(x, edges.index.to(device))
    y.backward(gradient.to(device))
    weight, matrix = layer.lin.weight, gcn_matrix(edges)
    rows = reference.rounded(reference.rounded(x, "int8") @ reference.rounded(weight, "int8").t(), "int8")
    assert_is_product(y, matrix, rows, layer.bias.detach().cpu())
    of_rows = (matrix.t() @ reference.rounded(gradient, "int8")).float().to(device)
    torch.testing.assert_close(
        (x.grad, weight.grad, layer.bias.grad.cpu()), (of_rows @ weight, of_rows.t() @ x, gradient.sum(0))
    )


@pytest.mark.parametrize("widths", [(48, 32), (32, 48)], ids=str)
@pytest.mark.parametrize("name", ["GCNConv", "SAGEConv"])
@pytest.mark.parametrize(("precision", "step"), [("int8", 2**-6), ("fp8", 2**-4), ("bf16", 2**-7)])
def test_layers_differ_from_float32_by_about_the_rounding(device, precision, step, name, widths):
    index, layer = edges_with_a_hub(70).index.to(device), getattr(gcnrt.nn, name)(*widths).to(device)
    x, gradient = torch.randn(70, widths[0], device=device), torch.randn(70, widths[1], device=device)
    results = []
    for each in "float32", precision:
        with gcnrt.options(precision=each):
            y = layer(x.requires_grad_(), index)
        results.append([y, *torch.autograd.grad(y, [x, *layer.parameters()], gradient)])
    errors = [(narrow - wide).norm() / wide.norm() for wide, narrow in zip(*results, strict=True)]
    assert errors[0] > step / 100 and max(errors) < step


def test_learned_edge_weights_get_the_gradient_of_wide_rows(device):
    edges, x, gradient = edges_with_a_hub(), torch.randn(90, 32), torch.randn(70, 32)
    weight = torch.rand(900, device=device, requires_grad=True)
    with gcnrt.options(precision="int8"):
        y = gcnrt.aggregate(edges.graph(device), x.to(device), weight)
    y.backward(gradient.to(device))
    assert_is_product(y, edges.dense(weight.detach()), reference.rounded(x, "int8"))
    torch.testing.assert_close(weight.grad.cpu(), (x[edges.index[0]] * gradient[edges.index[1]]).sum(1))


def test_a_second_derivative_is_a_narrow_sum_too(device):
    edges, x = edges_with_a_hub(), torch.randn(90, 32, device=device, requires_grad=True)
    gradient = torch.randn(70, 32, device=device, requires_grad=True)
    with gcnrt.options(precision="int8"):
        (of_x,) = torch.autograd.grad(gcnrt.aggregate(edges.graph(device), x), x, gradient, create_graph=True)
    (second,) = torch.autograd.grad(of_x, gradient, x.detach())
    assert_is_product(second, edges.dense(), reference.rounded(x, "int8"))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_compiled_layer_follows_the_precision(device, dynamic):
    torch.compiler.reset()
    index, layer = edges_with_a_hub(70).index.to(device), gcnrt.nn.GCNConv(40, 24).to(device)
    x = torch.randn(70, 40, device=device)
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager", dynamic=dynamic)
    for precision in "int8", "bf16", "float32":
        with gcnrt.options(precision=precision):
            results = [each(x, index) for each in (layer, compiled)]
        torch.testing.assert_close(*[(y, *torch.autograd.grad(y.sum(), layer.lin.weight)) for y in results])


@pytest.mark.parametrize(
    ("width", "dtype", "reduce"), [(15, torch.float32, "sum"), (32, torch.float64, "sum"), (32, torch.float32, "max")]
)
def test_short_rows_float64_and_maxima_keep_their_precision(width, dtype, reduce):
    graph, x = edges_with_a_hub().graph("cpu"), torch.randn(90, width, dtype=dtype)
    with gcnrt.options(precision="int8"):
        y = gcnrt.aggregate(graph, x, reduce=reduce, kernel="spmm")
    assert torch.equal(y, gcnrt.aggregate(graph, x, reduce=reduce, kernel="spmm"))


def test_an_inner_block_keeps_or_ends_the_precision():
    graph, x = gcnrt.Graph([[0], [0]]), torch.randn(1, 16)
    with gcnrt.options(precision="bf16"):
        with gcnrt.options(precision="auto"):
            assert torch.equal(gcnrt.aggregate(graph, x), x)
        with gcnrt.options(kernel="sag"):
            assert torch.equal(gcnrt.aggregate(graph, x), x.bfloat16().float())
    assert torch.equal(gcnrt.aggregate(graph, x), x)


def test_batched_gradients_are_wide(device):
    edges, x = edges_with_a_hub(), torch.randn(90, 16, device=device, requires_grad=True)
    with gcnrt.options(precision="int8"):
        y = gcnrt.aggregate(edges.graph(device), x)
    gradients = torch.randn(2, 70, 16)
    (of_x,) = torch.autograd.grad(y, x, gradients.to(device), is_grads_batched=True)
    assert_is_product(of_x, edges.dense().t(), gradients.double())


def test_the_profiler_counts_the_product_as_dense_and_the_rows_as_narrow(device):
    index, layer = edges_with_a_hub(70).index.to(device), gcnrt.nn.GCNConv(40, 32).to(device)
    x, calls = torch.randn(70, 40, device=device), []
    for precision in "float32", "int8":
        with gcnrt.options(precision=precision), gcnrt.profile(device=device) as recording:
            layer(x, index)
        assert "Dense products" in recording.table()
        calls += recording.document()["profile"]["aggregations"]
    wide, narrow = (call["gathered_gb_per_s"] * call["us"] for call in calls)
    assert narrow / wide == pytest.approx((32 + 4) / 128 if device == "cuda" else 1, rel=0.01)


def test_too_few_rows_are_refused(device):
    with pytest.raises(IndexError, match="has 5 rows"), gcnrt.options(precision="int8"):
        gcnrt.aggregate(edges_with_a_hub().graph(device), torch.ones(5, 16, device=device))
