"""Every micro-kernel of our dense products, with Hopper's instructions and without."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from reference import assert_as_accurate_as_torch

import gcnrt
from gcnrt._native import C
from gcnrt.ops.dense import linear
from gcnrt.ops.dense.measuring import DTYPES
from gcnrt.ops.dense.tuning import gpu_of, tf32_allowed

pytestmark = pytest.mark.gpu


@pytest.fixture(params=["native", "portable"], autouse=True)
def portable(request):
    with gcnrt.options(portable=request.param == "portable"):
        yield request.param == "portable"


@pytest.fixture(params=list(DTYPES))
def form(request):
    with tf32_allowed(request.param == "tf32"):
        yield request.param


@pytest.fixture(params=["tall", "deep"])
def layout(request):
    return request.param


def stored(matrix, layout, offset=0, padding=0):
    """The same values, among NaN that no kernel may use."""
    lines = matrix if layout == "tall" else matrix.t()
    memory = lines.new_full((offset + lines.shape[0] * (lines.shape[1] + padding) + 64,), torch.nan)
    view = memory.as_strided(lines.shape, (lines.shape[1] + padding, 1), offset).copy_(lines)
    return view if layout == "tall" else view.t()


def integers(form, *shape):
    return torch.randint(-3, 4, shape, device="cuda").to(DTYPES[form])


def to_tf32(x):
    return ((x.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)


def shapes_of(form, layout, portable):
    kind = C.dense.Form.__members__[form], C.dense.Layout.__members__[layout]
    return C.dense.tile_shapes(*kind, gpu_of(torch.device("cuda")).capability, portable)


def assert_exact(x, weight, bias, scale, portable, plan):
    """Small integers leave no rounding but the last."""
    exact = x.double() @ weight.double().T
    exact = exact if bias is None else exact * scale.double().unsqueeze(1) + bias.double()
    y = C.dense.linear(x, weight, bias, scale, "hytis", portable, plan)
    wrong = (y != exact.to(x.dtype)).nonzero()
    assert len(wrong) == 0, f"tiles {plan.coarse}, {plan.fine}: {len(wrong)} wrong, from {wrong[:8].tolist()}"


@pytest.mark.parametrize("form", ["bfloat16", "float16"])
@pytest.mark.parametrize(
    ("rows", "columns", "depth"),
    [
        pytest.param(301, 72, 136, marks=pytest.mark.sanitized),
        (40_000, 256, 256),
        (70_001, 8, 8),
        (1, 200, 64),
        (9000, 64, 512),
    ],
)
def test_a_stationary_weight_in_either_layout(form, layout, portable, rows, columns, depth):
    x, weight = stored(integers(form, rows, depth), "tall", 8, 8), stored(integers(form, columns, depth), layout, 8, 16)
    plans = C.dense.stationary_plans(C.dense.problem(x, weight, False), C.describe_device(x.device))
    if portable or not plans:
        pytest.skip("needs Hopper's instructions")
    for plan in plans:
        assert_exact(x, weight, None, None, portable, plan)
        assert_exact(x, weight, integers(form, columns), integers("float32", rows), portable, plan)
        assert_exact(x, weight.repeat_interleave(8, 1)[:, ::8], None, None, portable, plan)  # TMA cannot read this one.


@pytest.mark.parametrize(
    ("rows", "columns", "depth", "offset", "padding"),
    [
        (256, 256, 128, 0, 0),
        pytest.param(301, 77, 29, 0, 0, marks=pytest.mark.sanitized),
        (130, 264, 602, 0, 0),
        (203, 40, 1433, 3, 2),
        (77, 64, 100, 1, 0),
        (150, 303, 64, 0, 0),
        (3, 5, 3, 0, 0),
        (1, 1, 1, 1, 0),
    ],
)
def test_every_tile_at_any_alignment(form, layout, portable, rows, columns, depth, offset, padding):
    x, weight = (stored(integers(form, lines, depth), layout, offset, padding) for lines in (rows, columns))
    bias, scale = integers(form, columns), integers("float32", rows)
    layout = C.dense.problem(x, weight, False).layout.name
    for shape in shapes_of(form, layout, portable):
        assert_exact(x, weight, None, None, portable, C.dense.Plan(shape))
        assert_exact(x, weight, bias, scale, portable, C.dense.Plan(shape))
        assert_exact(x, weight, bias, scale, portable, C.dense.Plan(shape, slices=1 + depth // 128))
        if layout == "deep":
            assert_exact(x, weight, None, None, portable, C.dense.Plan(shape, slices=1 + depth // 100, swapped=True))


def test_every_pair_of_levels_over_several_waves(form, portable):
    x, weight = integers(form, 20_011, 150), integers(form, 150, 264).T
    bias, scale = integers(form, 264), integers("float32", 20_011)
    shapes = shapes_of(form, "tall", portable)
    for index, coarse in enumerate(shapes):
        for fine in [shape for shape in shapes if shape[0] <= coarse[0] and shape[1] <= coarse[1]]:
            assert_exact(
                x, weight, bias, scale, portable, C.dense.Plan(coarse, fine, order=(1 + index, index % 2 == 1))
            )


@pytest.mark.sanitized
def test_a_block_goes_round_its_ring_from_tile_to_tile(form, layout, portable):
    """compute-sanitizer takes a partial cp.async for a whole one, so the operands must not end their allocations."""
    x, weight = (stored(integers(form, lines, 290), layout) for lines in (9_000, 64))
    assert_exact(x, weight, None, None, portable, C.dense.Plan((64, 64)))


def test_a_small_weight_stays_in_shared_memory_over_many_waves(form, portable):
    x, weight = integers(form, 600_011, 50), integers(form, 100, 50)
    shapes = shapes_of(form, "tall", portable)
    for coarse in shapes:
        assert_exact(x, weight, None, None, portable, C.dense.Plan(coarse, min(shapes) if coarse[1] >= 64 else None))


def test_a_thread_may_begin_with_a_product(portable):
    x, weight = integers("float32", 300, 70), integers("float32", 50, 70)
    with ThreadPoolExecutor() as pool:
        y = pool.submit(C.dense.linear, x, weight, None, None, "hytis", portable, C.dense.Plan((128, 64))).result()
    assert torch.equal(y, x @ weight.T)


def test_a_deep_product_of_many_tiles(form, portable):
    x, weight = integers(form, 333, 2100).T, integers(form, 333, 1100).T
    for shape in shapes_of(form, "deep", portable):
        assert_exact(x, weight, None, None, portable, C.dense.Plan(shape, slices=2))


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize(("rows", "width_in", "width_out"), [(2708, 1433, 16), (9001, 29, 256), (20_000, 256, 100)])
def test_results_and_gradients_are_as_accurate_as_cublas(form, rows, width_in, width_out, positive):
    make = torch.rand if positive else torch.randn
    shapes = (rows, width_in), (width_out, width_in), (rows, width_out)
    x, weight, gradient = (make(shape, device="cuda").to(DTYPES[form]) for shape in shapes)

    def results(function, *tensors):
        leaves = [tensor.detach().requires_grad_() for tensor in tensors[:2]]
        y = function(*leaves)
        return y, *torch.autograd.grad(y, leaves, tensors[2])

    ours = results(lambda *leaves: linear(*leaves, kernel="hytis"), x, weight, gradient)
    # cuBLAS ignores the TF32 flag on some shapes, so it is given operands that are already rounded.
    rounded = to_tf32 if form == "tf32" else torch.clone
    torchs = results(torch.nn.functional.linear, *map(rounded, (x, weight, gradient)))
    exact = results(torch.nn.functional.linear, x.double(), weight.double(), gradient.double())
    for each in zip(ours, torchs, (result.detach().cpu() for result in exact), strict=True):
        assert_as_accurate_as_torch(*each)


@pytest.mark.parametrize("depth", [pytest.param(70, marks=pytest.mark.sanitized), 3000])
def test_infinities_and_nan_come_out_as_cublas_gives_them(form, layout, depth):
    x, weight = integers(form, 200, depth), integers(form, 50, depth)
    x[3, 5], x[9, 69], x[130, 0], x[131, 7], x[131, 40] = torch.inf, -torch.inf, torch.nan, torch.inf, -torch.inf
    weight[2, 33], weight[49, 1] = torch.inf, torch.nan
    x, weight, bias = stored(x, layout), stored(weight, layout), integers(form, 50)
    expected = (x.double() @ weight.double().T + bias.double()).to(x.dtype)
    torch.testing.assert_close(linear(x, weight, bias, kernel="hytis"), expected, rtol=0, atol=0, equal_nan=True)
    assert torch.equal((x @ weight.T).isnan(), expected.isnan())


@pytest.mark.parametrize(
    ("x_scale", "weight_scale"),
    [
        (1e-40, 1e20),
        (1e25, 1e-37),
        (1e-20, 1e-20),
        (1e-36, 1),
        (5e37, 1e-10),
        (1e14, 1e14),
        (1e18, 1e18),
        (1e-41, 1e37),
    ],
)
def test_float32_is_as_accurate_at_extreme_magnitudes(layout, x_scale, weight_scale):
    x = stored((torch.randn(300, 100, device="cuda").double() * x_scale).float(), layout)
    weight = stored((torch.randn(70, 100, device="cuda").double() * weight_scale).float(), layout)
    exact = (x.double() @ weight.double().T).cpu()
    assert_as_accurate_as_torch(linear(x, weight, kernel="hytis"), x @ weight.T, exact)


def test_the_largest_float32_survives_and_a_larger_sum_overflows(layout):
    largest = torch.finfo(torch.float32).max
    x = stored(torch.tensor([[largest, 0], [-largest, -largest], [1e30, 0]], device="cuda"), layout)
    weight = stored(torch.tensor([[1.0, 1], [0, 0], [1e10, 0]], device="cuda"), layout)
    assert torch.equal(linear(x, weight, kernel="hytis")[:, :2], (x @ weight.T)[:, :2])
    assert linear(x, weight, kernel="hytis")[:, 2].tolist() == [torch.inf, -torch.inf, torch.inf]


def test_a_weight_gradient_has_the_same_bits_every_time(form):
    gradient, x = (torch.randn(50_000, width, device="cuda").to(DTYPES[form]) for width in (256, 100))
    first = linear(gradient.T, x.T, kernel="hytis")
    assert all(torch.equal(linear(gradient.T, x.T, kernel="hytis"), first) for _ in range(10))


def test_a_recorded_product_reads_the_weights_of_each_replay():
    x, weight = integers("float32", 5000, 100), integers("float32", 64, 100)
    linear(x, weight, kernel="hytis")
    with torch.cuda.graph(recording := torch.cuda.CUDAGraph()):
        y = linear(x, weight, kernel="hytis")
        gradient = linear(y.T, x.T, kernel="hytis")
    weight.copy_(integers("float32", 64, 100))
    recording.replay()
    assert torch.equal(y, x @ weight.T)
    assert torch.equal(gradient, y.T @ x)
