"""Each kernel with each part of the epilogue. Small integers leave no rounding but the last."""

import itertools
from typing import NamedTuple

import pytest
import torch
from reference import DTYPES, KERNELS, Edges, assert_near, clustered_edges, gcn_matrix, random_edges, skip_if_impossible
from sparse_reference import every_form, largest_columns, scattered

import gcnrt
from gcnrt._native import C
from gcnrt.choice import Choice
from gcnrt.graph import native_graph

NOT_FINITE = torch.tensor([torch.nan, torch.inf, -torch.inf])


class Epilogue(NamedTuple):
    bias: torch.Tensor | None = None
    residual: torch.Tensor | None = None
    keep: torch.Tensor | None = None
    activation: str = "none"
    keep_scale: float = 1.0

    def __call__(self, sums):
        """In plain torch, on the CPU and in the type of the sums."""
        for term in self.bias, self.residual:
            sums = sums if term is None else sums + term.to(sums)
        sums = sums.relu() if self.activation == "relu" else sums
        return sums if self.keep is None else sums * self.keep.cpu() * self.keep_scale


def integers(*shape, spoilt=0):
    """With `spoilt` elements that are not finite."""
    values = torch.randint(-3, 4, shape).double()
    values.view(-1)[torch.randint(values.numel(), (spoilt,))] = NOT_FINITE.double().repeat(spoilt)[:spoilt]
    return values


def epilogues(rows, width, dtype, device):
    """Every combination of the parts."""
    bias, residual = integers(width).to(device, dtype), integers(rows, width, spoilt=9).to(device, dtype)
    keep = (torch.rand(rows, width) < 0.6).to(device)
    for parts in itertools.product((None, bias), (None, residual), (None, keep), ("none", "relu")):
        yield Epilogue(*parts, 1.0 if parts[2] is None else 1.25)


def assert_is_finished(y, sums, epilogue):
    parts = [name for name, part in zip(Epilogue._fields[:3], epilogue, strict=False) if part is not None]
    exact = epilogue(sums).to(y.dtype)
    torch.testing.assert_close(
        y.cpu(), exact, rtol=0, atol=0, equal_nan=True, msg=lambda text: f"{parts}, {epilogue.activation}: {text}"
    )


def with_empty_rows(nodes=150):
    return Edges(clustered_edges(nodes).index, nodes, nodes + 11)


def forced(kernel, group_size=0):
    return C.Choice(*Choice(kernel, group_size if kernel == "sag" else 0))


@pytest.mark.parametrize("width", [1, 7, 16, pytest.param(42, marks=pytest.mark.sanitized), 136])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("kernel", KERNELS)
def test_aggregation(device, kernel, dtype, width):
    skip_if_impossible(kernel, device, dtype)
    given = with_empty_rows()
    native = native_graph(given.graph(device))
    for x in integers(150, width), integers(150, width, spoilt=3):
        sums = given.scatter(x)
        for epilogue in epilogues(given.targets, width, dtype, device):
            y = C.aggregate(native, x.to(device, dtype), epilogue, False, forced(kernel, group_size=4))
            assert_is_finished(y, sums, epilogue)


@pytest.mark.parametrize("width", [13, 40])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_row_scale_and_the_self_loop_come_first(device, kernel, transposed, width):
    skip_if_impossible(kernel, device)
    given, x = clustered_edges(), torch.randn(150, width)
    given.index = given.index[:, given.index[0] != given.index[1]]
    matrix, native = gcn_matrix(given), native_graph(given.graph(device).gcn_norm())
    keep = torch.rand(150, width, device=device) < 0.5
    epilogue = Epilogue(torch.randn(width, device=device), torch.randn_like(x, device=device), keep, "relu", 2.0)
    y = C.aggregate(native, x.to(device), epilogue, transposed, forced(kernel, group_size=4))
    assert_near(y, epilogue((matrix.t() if transposed else matrix) @ x.double()))


@pytest.mark.parametrize("kernel", ["sag", "spmm"])
def test_slabs_of_columns_on_the_cpu(kernel):
    given, x = random_edges(2100, 2100, 60_000), integers(2100, 520)
    *_, epilogue = epilogues(2100, 520, torch.float32, "cpu")
    y = C.aggregate(native_graph(given.graph("cpu")), x.float(), epilogue, False, forced(kernel))
    assert_is_finished(y, given.dense() @ x, epilogue)


@pytest.mark.parametrize("width", [16, 47, pytest.param(200, marks=pytest.mark.sanitized)])
@pytest.mark.parametrize("element", [torch.bfloat16, torch.int8, torch.float8_e4m3fn], ids=str)
@pytest.mark.parametrize("kernel", ["sag", "spmm", "spmm_tc"])
def test_low_precision_aggregation(device, kernel, element, width):
    given, x = with_empty_rows(), integers(150, width)
    scales = None if element == torch.bfloat16 else torch.ones(150, 1, device=device)
    native, rows = native_graph(given.graph(device)), (x.float().to(element).to(device), scales, "row")
    for epilogue in epilogues(given.targets, width, torch.float32, device):
        y = C.aggregate_narrow(native, rows, epilogue, False, forced(kernel, group_size=4))
        assert_is_finished(y, given.scatter(x), epilogue)


@pytest.mark.parametrize(("width", "k"), [pytest.param(41, 7, marks=pytest.mark.sanitized), (300, 32)])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_maxk(device, dtype, width, k):
    given, x = with_empty_rows(70), integers(70, width, spoilt=3)
    native, kept = native_graph(given.graph(device)), gcnrt.maxk(x.to(device, dtype), k)
    columns = largest_columns(x, k)
    sums = given.scatter(scattered(x.gather(1, columns), columns, width))
    for form in every_form(native, width, k, dtype, False, group_size=21):
        for epilogue in epilogues(given.targets, width, dtype, device):
            assert_is_finished(C.spgemm(native, kept.values, kept.indices, width, epilogue, *form), sums, epilogue)


@pytest.mark.parametrize(("rows", "width"), [(1, 1), (33, 7), (50, 24)])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_projection_by_either_library(device, dtype, rows, width):
    x, weight = integers(rows, 9, spoilt=3), integers(width, 9)
    sums, factors = (x.unsqueeze(1) * weight).sum(2), (x.to(device, dtype), weight.to(device, dtype))
    for epilogue in epilogues(rows, width, dtype, device):
        assert_is_finished(C.project(*factors, epilogue, False), sums, epilogue)
        assert_is_finished(C.dense.linear(*factors, epilogue, None, "torch", False, None), sums, epilogue)


@pytest.mark.gpu
@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize(
    ("rows", "width"), [pytest.param(301, 77, marks=pytest.mark.sanitized), (130, 264), (3, 8), (90, 72)]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_every_tile_of_the_gemm(dtype, rows, width, portable):
    depth = 152 if width == 72 else 150
    x, weight, scale = integers(rows, depth, spoilt=3), integers(width, depth), integers(rows)
    sums = (x.unsqueeze(1) * weight).sum(2) * scale.unsqueeze(1)
    x = torch.cat([x, x[:1]]).to("cuda", dtype)[:rows]  # memcheck takes the last, partial cp.async for a whole one.
    weight, scale = weight.to("cuda", dtype), scale.cuda().float()
    problem, (major, minor) = C.dense.problem(x, weight, True), torch.cuda.get_device_capability()
    shapes = C.dense.tile_shapes(problem.form, problem.layout, 10 * major + minor, portable)
    plans = [C.dense.Plan(shape) for shape in shapes] + [C.dense.Plan(shapes[0], slices=2)]
    plans += [] if portable else C.dense.stationary_plans(problem, C.describe_device(x.device))
    for plan, epilogue in itertools.product(plans, epilogues(rows, width, dtype, "cuda")):
        assert_is_finished(C.dense.linear(x, weight, epilogue, scale, "hytis", portable, plan), sums, epilogue)


@pytest.mark.sanitized
@pytest.mark.parametrize(("rows", "width"), [(33, 7), (32, 7), (50, 24), (9, 48)])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_pass_in_place(device, dtype, rows, width):
    sums = integers(rows, width, spoilt=6)
    for epilogue in epilogues(rows, width, dtype, device):
        for y in sums.to(device, dtype, copy=True), sums.t().to(device, dtype, copy=True).contiguous().t():
            C.apply_epilogue(y, epilogue)
            assert_is_finished(y, sums, epilogue)


@pytest.mark.parametrize(
    ("rows", "width"), [(1, 1), (33, 7), pytest.param(700, 300, marks=pytest.mark.sanitized), (9000, 7)]
)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_the_gradients_are_torchs(device, dtype, rows, width):
    sums, grad_y = integers(rows, width, spoilt=3).requires_grad_(), integers(rows, width)
    for epilogue in epilogues(rows, width, dtype, device):
        y = epilogue(sums)
        (exact,) = torch.autograd.grad(y, sums, grad_y)
        given = grad_y.to(device, dtype), y.detach().to(device, dtype)
        gradient, grad_bias = C.epilogue_backward(*given, epilogue, True)
        assert torch.equal(gradient.cpu(), exact.to(dtype))
        assert torch.equal(grad_bias.cpu(), exact.sum(0).to(dtype))
        if epilogue.activation == "relu":
            gradient, grad_bias = C.epilogue_backward(*given, epilogue._replace(keep=None), False)
            assert grad_bias is None
            assert torch.equal(gradient.cpu()[y.isfinite()], exact.to(dtype)[y.isfinite()])


def test_relu_stops_a_gradient_that_is_not_finite_and_dropout_does_not(device):
    grad_y, y = NOT_FINITE.view(1, 3).to(device), torch.zeros(1, 3, device=device)
    assert C.epilogue_backward(grad_y, y, Epilogue(activation="relu"), False)[0].eq(0).all()
    assert C.epilogue_backward(grad_y, None, Epilogue(keep=y.bool(), keep_scale=2), False)[0].isnan().all()


def test_an_affine_epilogue_passes_its_gradient_on_uncopied(device):
    grad_y = torch.ones(1, device=device).expand(5, 3)
    gradient, grad_bias = C.epilogue_backward(grad_y, None, Epilogue(residual=grad_y), True)
    assert gradient is grad_y and grad_bias.tolist() == [5, 5, 5]


def test_no_rows(device):
    empty = torch.ones(0, 4, device=device)
    epilogue = Epilogue(torch.ones(4, device=device), empty, empty.bool(), "relu", 2.0)
    assert C.project(empty, torch.ones(4, 4, device=device), epilogue, False).shape == (0, 4)
    assert C.epilogue_backward(empty, empty, epilogue, True)[1].tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize(
    ("epilogue", "error", "message"),
    [
        (Epilogue(bias=torch.ones(3)), ValueError, r"bias has shape \[3\], but must have shape \[4\]"),
        (Epilogue(residual=torch.ones(4, 4)), ValueError, r"residual has shape \[4, 4\], but must have shape \[5, 4\]"),
        (Epilogue(residual=torch.ones(5, 4).double()), RuntimeError, "float64, but must hold torch.float32"),
        (Epilogue(keep=torch.ones(5, 4)), RuntimeError, "keep holds torch.float32, but must hold torch.bool"),
        (Epilogue(keep=torch.ones(5, 4, device="meta").bool()), RuntimeError, "keep is on meta"),
        (Epilogue(activation="gelu"), ValueError, "activation is 'gelu', but must be none or relu"),
    ],
)
def test_parts_that_do_not_fit_are_refused(epilogue, error, message):
    x = torch.ones(5, 4)
    with pytest.raises(error, match=message):
        C.aggregate(native_graph(random_edges(5, 5, 9).graph("cpu")), x, epilogue, False, forced("auto"))
    with pytest.raises(error, match=message):
        C.apply_epilogue(x, epilogue)
