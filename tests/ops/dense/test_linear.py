"""`linear` as its callers see it."""

import pytest
import torch
from reference import and_gradients, assert_as_accurate_as_torch
from torch._subclasses import FakeTensorMode

from gcnrt._native import C
from gcnrt.ops.dense import explain_linear, linear
from gcnrt.ops.dense.profile import LibraryRates, MicroKernel, Profile
from gcnrt.ops.dense.tuning import forget_profiles


def reference(x, weight, bias, row_scale):
    return torch.einsum("...i,oi->...o", x, weight) * row_scale.unsqueeze(-1) + bias


def ours(x, weight, bias, row_scale, kernel="auto"):
    return linear(x, weight, bias, row_scale=row_scale, kernel=kernel)


def operands(device, leading=(6,), dtype=torch.float64, width_in=5, width_out=3):
    shapes = (*leading, width_in), (width_out, width_in), (width_out,), leading
    return [torch.randn(shape, device=device).to(dtype).requires_grad_() for shape in shapes]


def ramp(y):
    return torch.linspace(-1, 1, y.numel()).bfloat16().view(y.shape)


@pytest.fixture(params=["cpu", *(pytest.param(kernel, marks=pytest.mark.gpu) for kernel in ("auto", "hytis", "torch"))])
def where(request):
    return ("cpu", "auto") if request.param == "cpu" else ("cuda", request.param)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("leading", "learned_scale"), [((), False), ((70,), False), ((70,), True), ((3, 20), False)])
@pytest.mark.parametrize("widths", [(29, 40), (40, 29)])
def test_the_result_and_every_gradient_are_as_accurate_as_torchs(where, dtype, leading, learned_scale, widths):
    device, kernel = where
    tensors = operands(device, leading, dtype, *widths)
    tensors[3].requires_grad_(learned_scale)
    wide = [tensor.detach().cpu().double().requires_grad_(tensor.requires_grad) for tensor in tensors]
    found = and_gradients(ours(*tensors, kernel), tensors, ramp)
    torchs, exact = (and_gradients(reference(*each), each, ramp) for each in (tensors, wide))
    for each in zip(found, torchs, exact, strict=True):
        assert_as_accurate_as_torch(*each)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_row_scales_gradient_survives_terms_that_cancel(where, dtype):
    eps = torch.finfo(dtype).eps
    x, weight, scale = (torch.tensor(each, device=where[0], dtype=dtype) for each in ([[1, -1]], [[1 + eps, 1]], [1]))
    y = linear(x, weight, row_scale=scale.requires_grad_(), kernel=where[1])
    y.backward(torch.full_like(y, 1.5))
    assert scale.grad.item() == 1.5 * eps


@pytest.mark.parametrize("sizes", [(0, 5, 3), (4, 0, 3), (4, 5, 0)])
def test_a_size_may_be_zero(where, sizes):
    tensors = operands(where[0], sizes[:1], torch.float32, *sizes[1:])
    torch.testing.assert_close(
        and_gradients(ours(*tensors, where[1]), tensors, ramp), and_gradients(reference(*tensors), tensors, ramp)
    )


def test_operands_may_have_any_strides(where):
    memory = torch.randint(-3, 4, (80, 80), device=where[0]).float()
    views = (
        memory[:40, :40],
        memory[1:41, 3:43].T,
        memory[::2, ::2],
        memory[0, :40].expand(40, 40),
        memory[0, 0].expand(40, 40),
    )
    for x in views:
        for weight in views:
            assert torch.equal(linear(x, weight, memory[::2, 1], kernel=where[1]), x @ weight.T + memory[::2, 1])


def test_first_and_second_derivatives_in_both_modes(device):
    assert torch.autograd.gradcheck(ours, operands(device), check_forward_ad=True, check_batched_grad=False)
    assert torch.autograd.gradgradcheck(ours, operands(device), check_fwd_over_rev=True)


@pytest.mark.parametrize("dims", [(1, None, None, None), (None, 0, 0, None), (0, 0, 0, 0)])
def test_vmap(device, dims):
    tensors = [
        tensor if dim is None else torch.stack([tensor, -2 * tensor], dim)
        for tensor, dim in zip(operands(device), dims, strict=True)
    ]
    torch.testing.assert_close(torch.vmap(ours, dims)(*tensors), torch.vmap(reference, dims)(*tensors))


def test_it_compiles_whole(where):
    tensors = operands(where[0], (2, 6), torch.float32)
    compiled = torch.compile(lambda *each: ours(*each, where[1]), backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(
        and_gradients(compiled(*tensors), tensors, ramp), and_gradients(reference(*tensors), tensors, ramp)
    )


def test_a_forced_kernel_is_traced_without_running():
    with FakeTensorMode():
        assert linear(torch.ones(4, 5), torch.ones(3, 5), kernel="hytis").shape == (4, 3)


def test_autocast_narrows_as_it_does_for_torch(where):
    x, weight, bias, _ = operands(where[0], dtype=torch.float32)
    with torch.autocast(where[0], torch.bfloat16):
        y, expected = linear(x, weight, bias, kernel=where[1]), torch.nn.functional.linear(x, weight, bias)
    torch.testing.assert_close(y, expected)
    assert torch.autograd.grad(y.sum(), weight)[0].dtype == torch.float32


def test_the_input_is_not_kept_for_a_frozen_weight():
    x, weight, *_ = operands("cpu")
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor.shape), lambda _: None):
        linear(x, weight.detach())
    assert saved == [weight.shape]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"x": [1.0]}, TypeError, "x is a list"),
        ({"x": torch.ones(4, 2)}, RuntimeError, r"x has shape \[4, 2\] and weight has shape \[3, 5\]"),
        ({"x": torch.ones(4, 5).to_sparse()}, ValueError, "x must be a dense tensor"),
        ({"x": torch.ones(4, 5).long()}, TypeError, "torch.int64"),
        ({"weight": torch.ones(3, 5).double()}, RuntimeError, "weight holds torch.float64, but x holds torch.float32"),
        ({"bias": torch.ones(4)}, ValueError, r"bias has shape \[4\], but must have shape \[3\]"),
        ({"row_scale": torch.ones(4, 1)}, ValueError, r"row_scale has shape \[4, 1\], but must have shape \[4\]"),
        ({"row_scale": torch.ones(4).long()}, TypeError, "row_scale holds torch.int64"),
        ({"kernel": "sag"}, ValueError, "hytis"),
        ({"kernel": "hytis"}, ValueError, "on a GPU, but x holds torch.float32 on cpu"),
    ],
)
def test_bad_input_is_named(change, error, message):
    with pytest.raises(error, match=message):
        linear(**{"x": torch.ones(4, 5), "weight": torch.ones(3, 5)} | change)


def test_a_tiny_product_is_left_to_torch(device):
    assert explain_linear(torch.ones(8, 16, device=device), torch.ones(16, 16, device=device)).kernel == "torch"


@pytest.fixture
def evenly_matched():
    """Operands, and profiles by which our kernels and cuBLAS take a millisecond for anything."""
    kernel, rates = (
        MicroKernel("float32", "tall", 128, 64, 1e3, 0.1, 0.1),
        LibraryRates("float32", "tall", 16, 1e3, 1e9, 1e9),
    )
    C.dense.set_profile_source(lambda *_: (Profile((kernel,), (rates,)).native(),) * 2)
    yield [torch.randint(-3, 4, (rows, 64), device="cuda").float() for rows in (5000, 64)]
    forget_profiles()


@pytest.mark.gpu
@pytest.mark.parametrize("deterministic", [False, True])
def test_close_estimates_of_sizes_that_keep_coming_back_are_autotuned(evenly_matched, deterministic):
    x, weight = evenly_matched
    tried = []
    try:
        torch.use_deterministic_algorithms(deterministic, warn_only=True)
        for _ in range(5):
            assert torch.equal(linear(x, weight), x @ weight.T)
            tried.append("Autotuning" in explain_linear(x, weight).reason)
    finally:
        torch.use_deterministic_algorithms(False)
    assert tried == [False] * 3 + [not deterministic] * 2


@pytest.mark.gpu
def test_a_gpu_without_a_profile_autotunes_on_first_use_for_all_near_sizes(evenly_matched):
    C.dense.set_profile_source(lambda *_: (Profile().native(),) * 2)
    x, weight = (torch.randint(-3, 4, (rows, 256), device="cuda").float() for rows in (200_000, 256))
    assert explain_linear(x, weight).kernel == "torch"
    for rows in x, x[:-999]:
        assert torch.equal(linear(rows, weight), rows @ weight.T)
        assert "Autotuning" in explain_linear(x[:-5], weight).reason


@pytest.mark.gpu
def test_nothing_is_autotuned_while_a_cuda_graph_is_recorded(evenly_matched):
    x, weight = evenly_matched
    expected = linear(x, weight)
    with torch.cuda.graph(recording := torch.cuda.CUDAGraph()):
        results = [linear(x, weight) for _ in range(5)]
    recording.replay()
    assert torch.equal(results[-1], expected)
    assert "Autotuning" not in explain_linear(x, weight).reason


def test_a_compiled_backward_pass_may_call_it(device):
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight):
            ctx.save_for_backward(weight)
            return x @ weight

        @staticmethod
        def backward(ctx, gradient):
            return linear(gradient, *ctx.saved_tensors), None

    x, weight = torch.randn(9, 4, device=device, requires_grad=True), torch.randn(4, 3, device=device)
    torch.compile(lambda x: Product.apply(x, weight), fullgraph=True, backend="aot_eager")(x).sum().backward()
    torch.testing.assert_close(x.grad, weight.sum(1).expand(9, 4))
