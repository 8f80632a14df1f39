"""scatter and softmax give PyG's results, gradients and errors, with gcnrt's kernels and without."""

import inspect

import pytest
import torch
import torch_geometric.utils as pyg
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric import Index

from gcnrt import utils
from gcnrt.utils import segments

REDUCTIONS = ["sum", "add", "mean", "max", "amax", "min", "amin", "mul"]
NOT_FINITE = [torch.inf, -torch.inf, torch.nan]


@pytest.fixture(params=["kernels", "torch"])
def route(request, monkeypatch):
    """Small inputs go the way of large ones, or the other."""
    monkeypatch.setattr(segments, "_pays", lambda *_: request.param == "kernels")
    return request.param


@st.composite
def grouped(draw):
    """(src, index, dim, the number of groups or None). Values repeat and are often zero, and groups are often empty."""
    rows, groups = draw(st.sampled_from([9, 0, 1, 150])), draw(st.sampled_from([4, 1, 30]))
    shape = draw(st.lists(st.sampled_from([3, 1, 0, 8]), max_size=2))
    dim = draw(st.integers(0, len(shape)))
    shape.insert(dim, rows)
    index = torch.randint(groups, (2, rows), dtype=draw(st.sampled_from([torch.int64, torch.int32])))[1]
    src = torch.randint(-2, 3, shape[::-1]).double().permute(*reversed(range(len(shape))))
    return src, index, draw(st.sampled_from([dim, dim - len(shape)])), draw(st.sampled_from([groups, None]))


def with_gradient(function, src, *arguments, **keywords):
    src = src.detach().requires_grad_(src.is_floating_point())
    y = function(src, *arguments, **keywords)
    weights = torch.arange(y.numel(), device=y.device).view(y.shape) % 7 - 2
    return [y, y.stride() if y.numel() > 1 and 1 not in y.shape else 0, *gradient(y * weights, src)]


def gradient(y, x, **options):
    return torch.autograd.grad(y.sum(), x, **options) if x.requires_grad else ()


def assert_like_pyg(name, *arguments, **keywords):
    found = [with_gradient(getattr(home, name), *arguments, **keywords) for home in (utils, pyg)]
    torch.testing.assert_close(*found, equal_nan=True)


@pytest.mark.parametrize("name", ["scatter", "softmax", "to_dense_batch", "negative_sampling"])
def test_the_arguments_are_pygs(name):
    ours, theirs = (inspect.signature(getattr(home, name)).parameters.values() for home in (utils, pyg))
    assert [(p.name, p.kind, p.default) for p in ours] == [(p.name, p.kind, p.default) for p in theirs]


@pytest.mark.filterwarnings("ignore:The usage of")
@settings(max_examples=80)
@given(
    grouped(), st.sampled_from(REDUCTIONS), st.sampled_from([torch.float64, torch.float32, torch.int64, torch.int32])
)
def test_scatter_is_pygs(device, route, case, reduce, dtype):
    src, index, dim, groups = case
    assert_like_pyg("scatter", src.to(device, dtype), index.long().to(device), dim, groups, reduce)
    ours = [utils.scatter(src.to(device), each.to(device), dim, groups, reduce) for each in (index, index.long())]
    torch.testing.assert_close(*ours)


@pytest.mark.filterwarnings("ignore:The usage of")
@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min"])
def test_scatter_treats_what_is_not_finite_as_pyg_does(device, route, reduce):
    src = torch.cartesian_prod(*[torch.tensor([1.0, 0.0, *NOT_FINITE], device=device)] * 2).flatten()
    assert_like_pyg("scatter", src, torch.arange(len(src), device=device) // 2, 0, 30, reduce)


def test_an_empty_groups_minimum_is_a_positive_zero(device, route):
    y = utils.scatter(torch.ones(2, 4, device=device), torch.tensor([1, 1], device=device), reduce="min")
    assert not y.signbit().any()


def test_a_learned_extreme_runs_on_the_kernels(device):
    src, index = torch.randn(6, 4, device=device, requires_grad=True), torch.arange(6, device=device) % 2
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        utils.scatter(src, index, reduce="max").sum().backward()
    assert [event.name for event in profile.events() if "scatter" in event.name] == []


def test_any_gives_a_member_of_each_group(device):
    src, index = torch.tensor([5, 6, 7], device=device), torch.tensor([2, 0, 2], device=device)
    assert utils.scatter(src, index, reduce="any").tolist() in ([6, 0, 5], [6, 0, 7])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_16_bits_stay_16_bits(device, route, reduce, dtype):
    src, index = torch.randint(3, (20, 8), device=device).to(dtype), torch.randint(5, (20,), device=device)
    torch.testing.assert_close(*[home.scatter(src, index, reduce=reduce) for home in (utils, pyg)])


@settings(max_examples=60)
@given(grouped(), st.sampled_from([1.0, 1000.0]))
def test_softmax_is_pygs(device, route, case, scale):
    src, index, dim, groups = case
    assert_like_pyg("softmax", src.to(device) * scale, index.long().to(device), None, groups, dim)


@pytest.mark.parametrize("form", ["index", "ptr", "both"])
def test_softmax_treats_what_is_not_finite_as_pyg_does(device, route, form):
    src = torch.cartesian_prod(*[torch.tensor([1.0, *NOT_FINITE], device=device)] * 2).view(-1, 1).repeat(1, 2)
    index, ptr = torch.arange(len(src), device=device) // 2, torch.arange(0, len(src) + 1, 2, device=device)
    assert_like_pyg("softmax", src, None if form == "ptr" else index, None if form == "index" else ptr)


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_a_ptr_stands_for_a_sorted_index(device, route, dim):
    src, ptr = torch.randn(6, 6, 6, device=device), torch.tensor([0, 0, 2, 2, 3, 6, 6], device=device)
    by_index = with_gradient(pyg.softmax, src, torch.tensor([1, 1, 3, 4, 4, 4], device=device), dim=dim)
    torch.testing.assert_close(with_gradient(utils.softmax, src, ptr=ptr, dim=dim), by_index)


FUNCTIONS = {
    "sum": lambda home, x, index: home.scatter(x, index),
    "mean": lambda home, x, index: home.scatter(x, index, 0, 5, "mean"),
    "max": lambda home, x, index: home.scatter(x, index, -2, 5, "max"),
    "min": lambda home, x, index: home.scatter(x, index, reduce="min"),
    "softmax": lambda home, x, index: home.softmax(x, index),
}
USES = {
    "second derivative": lambda f, x, i: gradient(gradient(f(x, i) ** 3, x, create_graph=True)[0] ** 2, x),
    "written in place": lambda f, x, i: gradient(f(x, i).square().mul_(2) + f(x.detach(), i).add_(x.sum()), x),
    "vmap": lambda f, x, i: torch.func.vmap(lambda each: f(each, i))(torch.stack([x, -x])),
    "jvp": lambda f, x, i: torch.func.jvp(lambda each: f(each, i), (x,), (x.square(),)),
    "Index": lambda f, x, i: f(x, Index(i, dim_size=4)),
    "jit.trace": lambda f, x, i: torch.jit.trace(f, (x[:3], i[:3] * 0))(x, i),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_torchs_tools_see_pygs_function(device, route, name, use):
    x, index = torch.randn(12, 4, device=device).double().requires_grad_(), torch.arange(12, device=device) % 4
    found = USES[use](lambda *arguments: FUNCTIONS[name](utils, *arguments), x, index)
    if use == "jit.trace":  # PyG's trace fixes the number of groups.
        return torch.testing.assert_close(found, FUNCTIONS[name](pyg, x, index))
    torch.testing.assert_close(found, USES[use](lambda *arguments: FUNCTIONS[name](pyg, *arguments), x, index))


@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_an_index_that_changes_behind_torchs_back_is_followed(device, route, reduce):
    src, index = torch.randn(12, 4, device=device), torch.randint(3, (12,), device=device)
    for _ in range(2):
        torch.testing.assert_close(*[home.scatter(src, index, 0, 4, reduce) for home in (utils, pyg)])
        index.data.add_(1)


@pytest.mark.parametrize(
    "call",
    [
        lambda home, x, index: home.scatter(x, index.view(-1, 1)),
        lambda home, x, index: home.scatter(x, index, 2),
        lambda home, x, index: home.scatter(x, index, -3),
        lambda home, x, index: home.scatter(x, index, reduce="median"),
        lambda home, x, index: home.scatter(x, index[:2]),
        lambda home, x, index: home.scatter(x, index.float()),
        lambda home, x, index: home.scatter(x, index, dim_size=2),
        lambda home, x, index: home.scatter(x, index, dim_size=-1),
        lambda home, x, index: home.scatter(x, index - 1, reduce="max"),
        lambda home, x, index: home.softmax(x),
        lambda home, x, index: home.softmax(x, index, num_nodes=2),
        lambda home, x, index: home.softmax(x, ptr=index[:3]),
    ],
)
def test_bad_input_raises_what_pyg_raises(route, call):
    x, index = torch.ones(4, 2), torch.arange(4)
    with pytest.raises(Exception) as theirs:
        call(pyg, x, index)
    with pytest.raises(theirs.type):
        call(utils, x, index)
