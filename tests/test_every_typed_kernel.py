"""A small run of every GPU kernel for typed products, quick enough for compute-sanitizer: see `make sanitize`."""

import pytest
import torch
from reference import DTYPES, assert_near
from typed_reference import per_edge, per_type, skewed_types, typed_graph, with_gradients

import gcnrt
from gcnrt.ops.typed import aggregate_typed, typed_linear

pytestmark = [pytest.mark.gpu, pytest.mark.sanitized]
# Each tile, with rows read four at a time and one at a time. The last splits a type into many pieces.
SHAPES = [(300, (40, 2, 5, 7)), (300, (3, 20, 32)), (200, (3, 67, 70)), (200, (3, 2, 36, 40)), (6000, (3, 4, 4))]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(("rows", "shape"), SHAPES, ids=str)
def test_each_tile_forward_and_backward(dtype, rows, shape):
    heads, types = shape[1] if len(shape) == 4 else 1, skewed_types(rows, shape[0])
    inputs = [torch.randn(each).to(dtype) for each in ((rows, heads * shape[-2]), shape, (shape[0], heads * shape[-1]))]
    ours = with_gradients(lambda x, w, b: typed_linear(x, w, types.cuda(), b), *inputs, device="cuda", dtype=dtype)
    assert_near(ours, with_gradients(lambda x, w, b: per_type(x, w, types, b), *inputs))


@pytest.mark.parametrize("side", ["source", "target"])
def test_rows_gathered_for_pairs(side):
    (given, types, graph), inputs = typed_graph("cuda", 200, 150, 900), (torch.randn(200, 12), torch.randn(5, 12, 9))
    ours = with_gradients(
        lambda x, w: aggregate_typed(graph, x, w, side=side), *inputs, device="cuda", dtype=torch.float32
    )
    assert_near(ours, with_gradients(lambda x, w: per_edge(given, types, x, w), *inputs))


def test_a_layers_root_term_and_bases():
    given, types, graph = typed_graph("cuda", 200, 200, 900)
    layer, x = gcnrt.nn.RGCNConv(7, 9, 5, num_bases=2, bias=False).cuda(), torch.randn(200, 7)
    weight, root = (each.detach().cpu().double() for each in (layer.comp @ layer.weight.flatten(1), layer.root))
    ours = with_gradients(lambda x: layer(x, graph), x, device="cuda", dtype=torch.float32)
    exact = with_gradients(lambda x: per_edge(given, types, x, weight.view(5, 7, 9), None, "mean", True) + x @ root, x)
    assert_near(ours, exact)


OPERATORS = {
    "product": lambda x, *grouping: torch.ops.gcnrt.typed_product(x, x.new_ones(3, 4, 4), None, *grouping),
    "outer": lambda x, *grouping: torch.ops.gcnrt.typed_outer(x, x, [3, 4, 4], *grouping),
}


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize(
    "bad", [[-5, 900, 3, 2**31 - 1], [1, 50, 90, 200], [0, 90, 50, 200], [0, 50, 90, 199]], ids=str
)
def test_the_operators_follow_no_bad_offset_or_index_and_the_next_call_raises(name, bad):
    x, order = torch.ones(200, 4, device="cuda"), torch.arange(-100, 500, 3, dtype=torch.int32, device="cuda")
    offsets, good = (torch.tensor(each, dtype=torch.int32, device="cuda") for each in (bad, [0, 50, 50, 200]))
    OPERATORS[name](x, offsets, order)
    torch.cuda.synchronize()
    with pytest.raises(IndexError, match="offsets that do not rise"):
        OPERATORS[name](x, good, None)
    for _ in range(2):
        assert OPERATORS[name](x, good, None).sum() == 200 * 16
