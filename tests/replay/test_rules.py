"""The padding pass gives, with the padding poisoned, the results and gradients of plain torch on the real tensors."""

import random

import pytest
import torch
import torch.nn.functional as F
from cuda_stand_in import poison
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.fx_passes.post_grad import view_to_reshape
from torch.fx.experimental import _config as shape_config
from torch.fx.experimental.proxy_tensor import make_fx

from gcnrt.compiler import padding
from gcnrt.compiler.aten.nodes import is_plain, shape_of, value_of
from gcnrt.compiler.replays.scalars import move_numbers, needs_other_device
from gcnrt.compiler.replays.symbols import nodes_of

WIDTH = 3


def tensors(nodes, edges, graphs):
    """(x, e, y, a node of each edge, a graph of each node)"""
    floats = [torch.randn(rows, WIDTH, dtype=torch.float64) for rows in (nodes, edges, graphs)]
    return *floats, torch.randint(nodes, (edges,)), torch.randint(graphs, (nodes,))


def with_gradients(function):
    def run(x, e, y, ends, batch, w, slack=None):
        leaves = [each.detach().requires_grad_() for each in (x, e, y, w)]
        result = function(*leaves[:3], ends, batch, leaves[3])
        return result.detach(), *torch.autograd.grad(result.sin().sum(), leaves, allow_unused=True)

    return run


def padded(function, sizes=(11, 17, 5)):
    """(the graph, the places among nodes, edges and graphs that it refuses)"""
    run, weight = with_gradients(function), torch.randn(WIDTH, WIDTH, dtype=torch.float64)

    def traced(*args):
        for each in (*args[:3], args[5]):
            torch._check(each.shape[1] == WIDTH)
        for size, other in [
            (args[5].shape[0], WIDTH),
            (len_of(args[3]), len_of(args[1])),
            (len_of(args[4]), len_of(args[0])),
        ]:
            torch._check(size == other)
        return run(*args)

    with shape_config.patch(use_duck_shape=False):
        trace = make_fx(traced, select_decomp_table(), tracing_mode="symbolic")
        module = trace(*tensors(*sizes), weight, torch.zeros(3, dtype=torch.int64))
    *inputs, slack = module.graph.find_nodes(op="placeholder")
    symbols = [shape_of(each)[0] for each in inputs[:3]]
    refused = padding.pad(nodes_of(inputs, symbols), slack, symbols)
    view_to_reshape(module)
    module.recompile()
    return module, {symbols.index(each): why for each, why in refused.items()}


def len_of(x):
    return x.shape[0]


def call(module, real, slack, weight):
    buffers = [x.new_empty(len(x) + slack[at], *x.shape[1:]) for x, at in zip(real, (0, 1, 2, 1, 0), strict=True)]
    for buffer, x in zip(buffers, real, strict=True):
        poison(buffer)
        buffer[: len(x)] = x
    return module(*buffers, weight, torch.tensor(slack))


def assert_exact(function, refused=()):
    module, found = padded(function)
    assert {*found} == {*refused}, found
    for sizes, slack in [((13, 22, 4), (5, 3, 2)), ((9, 14, 6), (0, 0, 0)), ((10, 19, 7), (1, 9, 0))]:
        real, weight = tensors(*sizes), torch.randn(WIDTH, WIDTH, dtype=torch.float64)
        results = call(module, real, [0 if at in refused else each for at, each in enumerate(slack)], weight)
        for ours, theirs in zip(results, with_gradients(function)(*real, weight), strict=True):
            torch.testing.assert_close(ours if theirs is None else ours[tuple(map(slice, theirs.shape))], theirs)


def scattered(x, ids, rows, how):
    return rows.new_zeros(rows.shape).scatter_reduce(0, ids[:, None].expand_as(x), x, how, include_self=False)


def assigned(x, e, y, ends, batch, w):
    x = x.select_scatter(w[0], 0, -2).slice_scatter(y[1:], 0, 1, len_of(y)).slice_scatter(w[:2], 0, -5, -1, 2)
    return x.index_put((torch.arange(len_of(y)) - len_of(y),), y) + x.masked_fill(x > 0, 1)


CASES = {
    "statistics": lambda x, e, y, ends, batch, w: (
        F.batch_norm(x @ w, None, None, w[0], w[1], True) * e.std(0) + e.mean() + y.prod(0).tanh() + x.var()
    ),
    "extremes": lambda x, e, y, ends, batch, w: (
        x.softmax(0) * e.amin(0) + y.max(0).values + x[x[:, 0].argmin(0, True)] + (e > 9).any() + ends.max()
    ),
    "losses": lambda x, e, y, ends, batch, w: F.cross_entropy(x @ y.t(), batch) + F.mse_loss(e, x[ends]),
    "sizes as numbers": lambda x, e, y, ends, batch, w: (
        (x / len_of(e) + torch.sym_float(len_of(y)) ** 0.5)
        * (batch % (len_of(y) - 1)).clamp(max=len_of(y) // 2)[:, None]
        + torch.arange(len_of(y), len_of(y) + len_of(x))[:, None] * x.new_full((1,), len_of(x) * 3 // len_of(y))
    ),
    "moves": lambda x, e, y, ends, batch, w: (
        scattered(e, ends, x, "amax") + x.index_add(0, ends, e) * F.embedding(batch, y) + x[batch - len_of(y)]
    ),
    "reshapes": lambda x, e, y, ends, batch, w: (
        ((x[:, None] * y).flatten(0, 1) @ w).cumsum(0).view(len_of(y), -1, WIDTH).sum(0) + x.t().reshape(-1, WIDTH)
    ),
    "slices": lambda x, e, y, ends, batch, w: (
        x[-3:].sum(0) * x[: len_of(y)] * e[-1] + e.select(0, len_of(y)) + e[1::2].mean(0)
    ),
    "joins": lambda x, e, y, ends, batch, w: torch.cat(
        [
            *torch.cat([x, w, e]).flip(0).split([len_of(e), len_of(x) + WIDTH])[::-1],
            F.pad(y, (0, 0, 1, 2), value=3),
            x.repeat(2, 1),
        ]
    ).cumsum(0),
    "assignments": assigned,
    "masked sums": lambda x, e, y, ends, batch, w: torch.ops.aten._unsafe_masked_index_put_accumulate(
        x, e[:, :1] > 0, [ends], e.detach()
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_padding_changes_nothing(case):
    assert_exact(CASES[case])


STEPS = [
    lambda x, e, y, ends, batch, w: ((x @ w).tanh(), e, y),
    lambda x, e, y, ends, batch, w: (x - x.mean(0), e * x[ends], y),
    lambda x, e, y, ends, batch, w: (x.index_add(0, ends, e.sigmoid()), e @ w.t(), y),
    lambda x, e, y, ends, batch, w: (x, e, y + scattered(x, batch, y, "mean")),
    lambda x, e, y, ends, batch, w: (x * y[batch].cos(), e / e.norm(dim=0), y),
    lambda x, e, y, ends, batch, w: ((x @ y.t()).softmax(1) @ y, e, y),
    lambda x, e, y, ends, batch, w: (F.layer_norm(x, (WIDTH,), w[0]), e.log_softmax(0), y),
    lambda x, e, y, ends, batch, w: (x.roll(1, 1) / len_of(e), e, y * x.logsumexp(0)),
]


@pytest.mark.parametrize("seed", range(3))
def test_random_models_match_their_unpadded_gradients(seed):
    steps = random.Random(seed).sample(STEPS, 4)

    def model(x, e, y, *others):
        for step in steps:
            x, e, y = step(x, e, y, *others)
        return x + e.sum(0) * y.amax(0)

    assert_exact(model)


def test_only_the_sizes_that_an_unknown_operator_meets_stay_exact():
    assert_exact(lambda x, e, y, ends, batch, w: x.mean(0) * y.sort(0).values * e.median(0).values, refused=(1, 2))


def test_a_size_that_shortens_another_stays_exact():
    assert_exact(lambda x, e, y, ends, batch, w: x[len_of(y) :] * e.mean(0), refused=(2,))


@pytest.mark.parametrize("bad", [13, 14, -14])
def test_a_bad_id_does_not_reach_the_padding(bad):
    module, real = padded(lambda x, e, y, ends, batch, w: x[ends])[0], tensors(13, 20, 4)
    real[3][7] = bad
    with pytest.raises(IndexError):
        call(module, real, (5, 3, 2), torch.eye(WIDTH, dtype=torch.float64))


def test_sizes_that_are_computed_with_on_the_cpu_move_to_the_device():
    """A meta tensor stands for the GPU's."""

    def scaled(x):
        return x * (2 / (torch.scalar_tensor(x.shape[0]) + 1))

    graph = make_fx(scaled, tracing_mode="symbolic")(torch.ones(5, device="meta")).graph
    like = value_of(next(iter(graph.nodes)))
    assert not any(needs_other_device(node, like.device) for node in graph.nodes)
    move_numbers(graph, like)
    assert {value_of(node).device.type for node in graph.nodes if is_plain(node)} == {"meta"}
    assert (
        graph.find_nodes(op="call_function", target=torch.ops.aten.scalar_tensor.default)[0].kwargs["device"]
        == like.device
    )
