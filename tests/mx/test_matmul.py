import itertools

import mx_reference as reference
import pytest
import torch

import gcnrt
from gcnrt import mx
from gcnrt._native import C
from gcnrt.mx import tuning

ELEMENT_PAIRS = list(itertools.product(reference.DTYPES, repeat=2))
SCALING_PAIRS = list(itertools.product(reference.ALONG_ROWS, repeat=2))


def operands(device, shape, elements=("int8", "int8"), scalings=("row", "row"), scale_types=("float32", "float32")):
    rows, depth, columns = shape
    a, b = (
        mx.quantize(reference.uneven(count, depth).to(device), *options)
        for count, *options in zip((rows, columns), elements, scalings, scale_types, strict=True)
    )
    return a, b.t(), torch.randn(columns, device=device)


def assert_matches_float64(y, a, b, bias):
    """Within the rounding of float32 sums, or of Hopper's float8 sums, which keep about 14 bits of their terms."""
    left, right, bias = reference.values_of(a), reference.values_of(b), bias.cpu().double()
    short_sums = (
        y.is_cuda and torch.int8 not in (a.data.dtype, b.data.dtype) and not gcnrt.choice.current.choice.portable
    )
    bound = (2.0**-10 if short_sums else 2.0**-20) * (left.abs() @ right.abs() + bias.abs())
    assert ((y.cpu() - (left @ right + bias)).abs() / bound).max() <= 1


@pytest.mark.parametrize(("index", "scalings"), list(enumerate(SCALING_PAIRS)), ids=str)
def test_every_pairing_of_scalings_matches_float64(device, index, scalings):
    scale_types = list(itertools.product(("float32", "e8m0"), repeat=2))[index % 4]
    a, b, bias = operands(device, (150, 300, 140), ELEMENT_PAIRS[index % 9], scalings, scale_types)
    assert_matches_float64(mx.matmul(a, b, bias), a, b, bias)


@pytest.mark.sanitized
@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("elements", ELEMENT_PAIRS, ids=str)
def test_every_pairing_of_elements_matches_float64(device, elements, portable):
    a, b, bias = operands(device, (70, 200, 72), elements)
    with gcnrt.options(portable=portable):
        assert_matches_float64(mx.matmul(a, b, bias), a, b, bias)


@pytest.mark.sanitized
@pytest.mark.parametrize("shape", [(1, 1, 1), (65, 29, 7), (17, 1433, 16), (3, 5000, 300), (2, 140_000, 2)], ids=str)
def test_any_size_needs_no_padding(device, shape):
    a, b, bias = operands(device, shape)
    assert_matches_float64(mx.matmul(a, b, bias), a, b, bias)


def test_a_sum_too_large_for_int32_does_not_wrap(device):
    a = mx.quantize(torch.ones(1, 140_000, device=device), "int8")
    assert mx.matmul(a, a.t()).item() == pytest.approx(140_000, rel=1e-4)


@pytest.mark.sanitized
@pytest.mark.parametrize("columns", [40, 250, 300])
@pytest.mark.parametrize(("index", "scaling"), list(enumerate(reference.ALONG_ROWS)), ids=str)
def test_a_quantised_result_is_the_wide_one_quantised(device, index, scaling, columns):
    element, scale_type = (
        list(reference.DTYPES)[(index + columns) % 3],
        ("float32", "e8m0")[(index + columns // 10) % 2],
    )
    a, b, bias = operands(device, (150, 100, columns))
    y = mx.matmul(a, b, bias, out_element=element, out_scaling=scaling, out_scale_type=scale_type)
    reference.assert_same_codes(y, *reference.quantize(mx.matmul(a, b, bias), element, scaling, scale_type))


@pytest.mark.parametrize("columns", [37, 136])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_16_bit_result_is_the_wide_one_rounded(device, dtype, columns):
    a, b, bias = operands(device, (70, 40, columns))
    assert torch.equal(mx.matmul(a, b, bias, out_dtype=dtype), mx.matmul(a, b, bias).to(dtype))


def test_operands_from_elsewhere_may_have_any_layout(device):
    one = torch.ones(1, 1, device=device)
    left, right = (torch.randint(-128, 128, shape, dtype=torch.int8) for shape in ((9, 48), (29, 5)))
    a, b = mx.Quantized(left.to(device)[:, :29], one, "tensor"), mx.Quantized(right.to(device), one, "tensor")
    assert torch.equal(mx.matmul(a, b).cpu(), left[:, :29].float() @ right.float())


@pytest.mark.parametrize("shape", [(0, 4, 3), (2, 0, 3), (2, 4, 0)], ids=str)
def test_an_empty_product_is_its_bias(device, shape):
    a, b, bias = operands(device, shape)
    assert torch.equal(mx.matmul(a, b, bias), bias.expand(shape[0], -1))


def test_a_nan_stays_in_its_row(device):
    x = torch.ones(3, 40, device=device)
    x[1, 5] = torch.nan
    y = mx.matmul(mx.quantize(x, "int8"), mx.quantize(x[:1], "int8").t(), out_element="int8")
    assert y.dequantize().isnan().flatten().tolist() == [False, True, False]


def test_the_calls_compile_into_one_graph(device):
    def chain(x, weight):
        return mx.matmul(mx.quantize(x, "int8"), mx.quantize(weight, "int8", "column"), out_element="e4m3").dequantize()

    x, weight = torch.randn(9, 29, device=device), torch.randn(29, 20, device=device)
    assert torch.equal(torch.compile(chain, fullgraph=True, backend="aot_eager")(x, weight), chain(x, weight))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "scaling"), [((40_000, 130, 256), "row"), ((20_000, 300, 100), "group32"), ((700, 2100, 256), "block128")]
)
def test_every_variant_gives_the_cpus_bits_for_int8(shape, scaling):
    a, b, bias = operands("cuda", shape, scalings=(scaling, scaling))
    wanted = mx.matmul(a.to("cpu"), b.to("cpu"), bias.cpu(), out_element="int8")
    parts = [(each.data, each.scales, each.scaling) for each in (a, b.t())]
    product = C.MxGemm(*parts, bias, C.MxFormat(torch.int8, "row", torch.float32))
    for kernel in tuning._load(product.variants(False), a.device):
        reference.assert_same_codes(mx.Quantized(*product.run(kernel), "row"), wanted.data, wanted.scales)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda q: mx.matmul(q, q), ValueError, "a's columns must match b's rows"),
        (lambda q: mx.matmul(q.t(), q), ValueError, "a has 'column' scaling.* Quantise it with 'row'"),
        (lambda q: mx.matmul(q, torch.ones(3, 2)), TypeError, "b is a Tensor"),
        (lambda q: mx.matmul(q, q.t(), torch.ones(3)), ValueError, "b has 2 columns"),
        (lambda q: mx.matmul(q, q.t(), out_dtype=torch.int8), ValueError, "out_dtype is torch.int8"),
        (lambda q: mx.matmul(q, q.t(), out_dtype=torch.half, out_element="int8"), ValueError, "only one"),
        (lambda q: mx.matmul(q, q.t(), out_element="int8", out_scaling="column"), ValueError, "out_scaling is"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(mx.quantize(torch.ones(2, 3)))
