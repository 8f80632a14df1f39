"""`torch.ops.gcnrt` is open to anyone, so each operator must refuse a spoilt argument, or else stay inside it.

The checks are the same code for both devices. `make sanitize-cpu` also sees the writes.
"""

import functools

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import gcnrt
from gcnrt import mx
from gcnrt.choice import Choice

NODES, EDGES, HEADS, WIDTH, TYPES = 9, 40, 2, 16, 3
OPERATORS = sorted(name[7:] for name in torch._C._dispatch_get_all_op_names() if name.startswith("gcnrt::"))
# These are Python on top of the others, and load with `gcnrt.utils` or `gcnrt.nn`.
OPERATORS = [name for name in OPERATORS if name != "negative_sampling" and not name.startswith("pyg_")]
REFUSALS = ValueError, TypeError, IndexError, RuntimeError
MARGIN = 1024  # Elements on each side of a tensor.


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = {name: [] for name in OPERATORS}

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        if operator.namespace == "gcnrt" and operator._opname in self.calls:
            self.calls[operator._opname].append(
                [each.detach() if torch.is_tensor(each) else each for each in arguments]
            )
        return operator(*arguments, **keywords or {})


def use_every_operator():
    def learned(*shape):
        return torch.randn(shape, requires_grad=True)

    edge_index, types = torch.randint(NODES, (2, EDGES)), torch.randint(TYPES, (EDGES,))
    graph = gcnrt.Graph(edge_index, NODES, edge_type=types)
    x, heads, weight = learned(NODES, WIDTH), learned(NODES, HEADS, WIDTH), learned(EDGES)
    edge_heads, matrices = learned(EDGES, HEADS, WIDTH), learned(TYPES, WIDTH, WIDTH)
    results = [
        gcnrt.aggregate(graph.gcn_norm(), x),
        gcnrt.aggregate(graph, x, weight),
        gcnrt.aggregate(graph, x, weight, "max"),
        gcnrt.aggregate(graph, heads, gcnrt.edge_softmax(graph, gcnrt.edge_op(graph, "dot", heads, heads))),
        gcnrt.aggregate(graph, gcnrt.maxk(x, 4)),
        gcnrt.maxk(x, 4).to_dense(),
        gcnrt.attention(graph, heads, heads, heads, edge_key=edge_heads, edge_value=edge_heads, dropout=0.5),
        gcnrt.attention(graph, heads, heads, heads, "gatv2", vector=learned(HEADS, WIDTH), self_loops=True),
        *gcnrt.attention(graph, heads, heads, heads, dropout=0.5, return_weights=True),
        gcnrt.aggregate_typed(graph, x, matrices),
        gcnrt.aggregate_typed(graph, x, matrices, weight),
        gcnrt.typed_linear(x, matrices, types[:NODES], learned(TYPES, WIDTH)),
        gcnrt.nn.global_add_pool(x, types[:NODES], TYPES),
    ]
    sum(result.sum() for result in results).backward()
    rows, operators = mx.quantize(x.detach(), "int8"), torch.ops.gcnrt
    mx.matmul(rows, rows.t(), out_element="e4m3").dequantize()
    operators.linear(x, matrices[0], x[0], weight[:NODES], "auto", False)
    operators.finished_linear(x.detach(), matrices[0].detach(), x[0].detach(), x.detach(), "relu")
    operators.first_winner(edge_index, x.detach(), results[2].detach(), weight.detach())
    gcnrt.aggregate(graph, rows)
    program = f"target: load source float32 1 {WIDTH}, load type float32 1 {WIDTH}, mul 0 1 -> sum float32 2"
    operators.edge_program(edge_index, NODES, NODES, types, [x.detach(), x.detach()[:TYPES]], program, *Choice()[:3])
    gemm = f"load edge float32 1 {WIDTH}, load shared float32 {WIDTH} {WIDTH}, linear 0 1"
    operators.row_program(NODES, [x.detach(), matrices[0].detach()], f"edge: {gemm} -> edge float32 2")
    typed = x.detach(), matrices.detach(), edge_index, types, NODES, "sum", False, None, *Choice()
    operators.typed_sum_backward(operators.typed_sum(*typed), [True, True], *typed)

    points, clouds = torch.rand(NODES, 2), torch.arange(NODES) // 5
    gcnrt.nn.knn(points, points, 2, clouds, clouds)
    gcnrt.nn.radius_graph(points, 0.4, clouds, cell=torch.ones(2))
    gcnrt.nn.nearest(points, points, clouds, clouds)
    gcnrt.nn.fps(points, clouds, 0.5)
    gcnrt.nn.voxel_grid(points, 0.3, clouds)
    gcnrt.nn.graclus(edge_index, weight.detach(), NODES)
    gcnrt.nn.SplineConv(WIDTH, 2, 2, 3)(x, edge_index, torch.rand(EDGES, 2, requires_grad=True)).sum().backward()


@functools.cache
def sound_calls():
    torch.manual_seed(0)
    with Recorder() as recorder:
        use_every_operator()
    return recorder.calls


def distinct(calls):
    """One call for each combination of words, flags and absent arguments."""
    kinds = (str, bool, type(None))
    return {tuple(each if isinstance(each, kinds) else ... for each in call): call for call in calls}.values()


def spoilt_tensors(tensor):
    yield from (
        tensor.narrow(dim, 0, length) for dim, size in enumerate(tensor.shape) for length in {0, max(size - 1, 0)}
    )
    yield from (torch.cat([tensor, tensor], dim) for dim in range(tensor.dim()))
    yield from (tensor[None], tensor.flatten(), tensor.new_zeros(()))
    yield from (tensor.to(dtype) for dtype in (torch.float64, torch.half, torch.int64, torch.int32, torch.uint8))
    if not tensor.is_floating_point():
        yield from (
            torch.full_like(tensor, id) for id in (torch.iinfo(tensor.dtype).max, -1 if tensor.is_signed() else 0)
        )


def spoilt(value):
    if torch.is_tensor(value):
        return list(spoilt_tensors(value))
    if isinstance(value, list):
        return [[], value[1:], value * 2, *([bad, *value[1:]] for bad in spoilt(value[0]))]
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [-1, 0, value - 1, value + 1, 2**40]
    return {float: [-1.0, float("nan")], str: ["", "nonsense"], torch.dtype: [torch.int64, torch.complex64]}.get(
        type(value), []
    )


def surrounded(value, byte):
    """The same tensor in the middle of a buffer of these bytes."""
    if not torch.is_tensor(value):
        return value
    buffer = value.new_empty(value.numel() + 2 * MARGIN)
    buffer.view(torch.uint8).fill_(byte)
    return buffer[MARGIN:-MARGIN].view(value.shape).copy_(value)


def outcome(name, arguments):
    """The results' bytes, or None for a refusal."""
    try:
        results = getattr(torch.ops.gcnrt, name).default(*arguments)
    except REFUSALS as error:
        assert "INTERNAL ASSERT" not in str(error)
        return None
    return [result.contiguous().flatten().view(torch.uint8).tolist() for result in tree_leaves(results)]


def replaced(call, position, value):
    return [*call[:position], value, *call[position + 1 :]]


@pytest.mark.parametrize("name", OPERATORS)
def test_a_spoilt_argument_is_refused_or_nothing_around_it_is_read(name):
    calls = distinct(sound_calls()[name])
    assert calls, f"use_every_operator does not reach {name}"
    for call in calls:
        for position, value in enumerate(call):
            for bad in spoilt(value):
                arguments = replaced(call, position, bad)
                first, second = (outcome(name, [surrounded(each, byte) for each in arguments]) for byte in (0, 0x41))
                assert first == second, f"argument {position} is {bad!r}"


@pytest.mark.parametrize("name", OPERATORS)
def test_a_strided_tensor_is_refused_or_gives_the_same_result(name):
    for call in distinct(sound_calls()[name]):
        expected = outcome(name, call)
        assert expected is not None
        for position, value in enumerate(call):
            if torch.is_tensor(value):
                strided = torch.stack([value, torch.ones_like(value)], -1)[..., 0]
                assert outcome(name, replaced(call, position, strided)) in (None, expected), f"argument {position}"


@pytest.mark.parametrize(
    ("offsets", "right_rows", "message"),
    [
        ([0, 7, 3, 9], 9, "offsets must rise"),
        ([0, 3, 7, 8], 9, "offsets must rise"),
        ([0, 3, 7, 9], 8, "gradient has 8"),
    ],
)
def test_typed_outer_refuses_rows_that_its_offsets_do_not_cover(offsets, right_rows, message):
    left, right, offsets = torch.ones(9, 4), torch.ones(right_rows, 4), torch.tensor(offsets, dtype=torch.int32)
    with pytest.raises(ValueError, match=message):
        torch.ops.gcnrt.typed_outer(left, right, [3, 4, 4], offsets, None)


@pytest.mark.gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@pytest.mark.parametrize("name", OPERATORS)
def test_results_are_on_the_arguments_gpu_whichever_is_current(name):
    for call in distinct(sound_calls()[name]):
        arguments = [each.to("cuda:1") if torch.is_tensor(each) else each for each in call]
        with torch.cuda.device(0):
            results = tree_leaves(getattr(torch.ops.gcnrt, name).default(*arguments))
        assert {result.device.index for result in results} == {1}
