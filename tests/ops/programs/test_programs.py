"""Edge programs and their derivatives. A GPU runs generated kernels, and the CPU the primitives."""

import os

import pytest
import torch
from edge_programs import assert_matches_float64, derivatives, random_case
from reference import assert_as_accurate_over_draws, random_edges

import gcnrt
from gcnrt.choice import choose
from gcnrt.mx import nvrtc
from gcnrt.ops.edge_primitives import Edges
from gcnrt.ops.programs import edge_program, kernels, parse, primitive

SEEDS = range(300 if os.environ.get("GCNRT_TEST_PROFILE") == "long" else 22)
pytestmark = pytest.mark.filterwarnings("error:gcnrt runs an edge program as primitives")
LOADS = "target: load source float32 1 8, load edge float32 1 8"
GINE = f"{LOADS}, add 0 1, relu 2 -> sum float32 3"


def run(text, given, *operands, types=None):
    return edge_program(parse(text), Edges.of(given.graph(operands[0].device), choose()), types, *operands)


def gine_inputs(device, count=90):
    given = random_edges(12, 9, count, "hubs")
    return given, torch.randn(12, 8, device=device), torch.randn(count, 8, device=device)


def gine(given, x, e):
    source, target = given.index.to(x.device)
    return x.new_zeros(given.targets, 8).index_add(0, target, (x[source] + e).relu())


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program_and_two_derivatives_match_float64(device, seed):
    with gcnrt.options(kernel="sag" if seed % 3 else "auto", group_size=8 if seed % 3 else None):
        assert_matches_float64(random_case(seed), device)


@pytest.mark.sanitized
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("seed", [3, 4, 8, 10])
def test_a_random_program_is_as_accurate_as_torch(device, seed, dtype):
    case = random_case(seed, dtype)

    def draw():
        operands = case.operands()
        with gcnrt.options(kernel="sag", group_size=16):
            ours = derivatives(case.ours, operands, device, dtype, 1)
        theirs = (derivatives(case.reference, operands, "cpu", each, 1) for each in (dtype, torch.float64))
        return zip(ours, *theirs, strict=True)

    assert_as_accurate_over_draws(draw)


def test_a_variance_far_from_the_origin_keeps_its_digits(device):
    given, x, e = gine_inputs(device)
    with gcnrt.options(kernel="sag", group_size=8):
        y = run(
            "target: load edge float32 1 8 -> deviation float32 0, centre float32 0, degree float32",
            given,
            e := e + 1e6,
        )[0]
    exact = [(rows := e[given.index[1] == at].double()).sub(rows.mean(0)).square().sum(0) for at in range(9)]
    torch.testing.assert_close(y, torch.stack(exact).float())


def test_any_logits_are_safe_and_a_nan_wins_an_extreme(device):
    given = random_edges(1, 1, 0)
    given.index, given.targets = torch.tensor([[0] * 8, [0, 0, 1, 1, 2, 2, 3, 3]]), 5
    logits = torch.tensor([1e30, -1e30, -torch.inf, -torch.inf, torch.inf, torch.inf, torch.nan, 1], device=device)
    text = "target: load edge float32 1 1, number 1.0 float32 -> weighed float32 0 1, max float32 0"
    text += ", peak float32 0, max_ties float32 0"
    totals, largest, *_ = (each.flatten().cpu() for each in run(text, given, logits[:, None]))
    torch.testing.assert_close(totals, torch.tensor([1, 0, 2, torch.nan, 0]), equal_nan=True)
    torch.testing.assert_close(largest, torch.tensor([1e30, -torch.inf, torch.inf, torch.nan, 0]), equal_nan=True)


def test_the_backward_pass_is_left_only_what_it_reads(device):
    given, x, e = gine_inputs(device)
    (m,) = run(f"{LOADS}, add 0 1, relu 2 -> edge float32 3", given, x.requires_grad_(), e.requires_grad_())
    assert [each.data_ptr() for each in m.grad_fn.saved_tensors[2:] if each is not None] == [m.data_ptr()]


@pytest.mark.sanitized
def test_operands_may_be_laid_out_in_any_way(device):
    given, x, e = gine_inputs(device)
    for others in (
        (x.t().contiguous().t(), torch.cat([e[:, :1], e], 1)[:, 1:]),
        (x[:1].expand(12, 8), e[:, :1].expand(-1, 8)),
    ):
        torch.testing.assert_close(run(GINE, given, *others)[0], gine(given, *others))


def test_a_graph_without_edges_gives_zeros(device):
    given, x, e = gine_inputs(device, count=0)
    (y,) = run(GINE, given, x.requires_grad_(), e)
    assert y.shape == (9, 8) and not y.any() and not torch.autograd.grad(y.sum(), x)[0].any()


def test_torch_func_and_batched_gradients_run_the_decomposition(device):
    given, x, e = gine_inputs(device)
    functions = lambda x: run(GINE, given, x, e)[0], lambda x: gine(given, x, e)
    for jacobian in torch.func.jacfwd, lambda f: lambda x: torch.autograd.functional.jacobian(f, x, vectorize=True):
        torch.testing.assert_close(*(jacobian(each)(x) for each in functions))


def test_the_operator_keeps_torchs_rules(device):
    given, x, e = gine_inputs(device)
    args = given.index.to(device), 12, 9, None, [x.requires_grad_(), e.requires_grad_()], GINE, "auto", 0, 0
    assert set(torch.library.opcheck(torch.ops.gcnrt.edge_program, args).values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("nonsense", "not an edge program"),
        (f"{LOADS}, lgamma 0 -> sum float32 2", "unknown words: lgamma"),
        (f"{LOADS}, load edge float32 1 3, add 0 2 -> sum float32 3", "do not broadcast"),
        ("target: load edge float32 1 600, total 0 -> sum float32 1", "the limit is 512"),
        ("target: load edge float32 1 8 -> mean float32 0", "lacks its degree"),
    ],
)
def test_a_bad_program_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse(text)


def test_operands_that_do_not_fit_are_refused(device):
    given, x, e = gine_inputs(device)
    for operands in (x[:5], e), (x, e[:5]), (x, e[:, :4]), (x, e.double()), (x,):
        with pytest.raises(ValueError, match="the program"):
            run(GINE, given, *operands)


def test_a_program_that_does_not_compile_still_runs(device, monkeypatch):
    def refuse(source, gpu):
        raise RuntimeError("NVRTC said no")

    monkeypatch.setattr(nvrtc, "code_for", refuse)
    monkeypatch.setattr(kernels, "_loaded", {})
    monkeypatch.setattr(primitive, "can_generate", lambda device: True)
    inputs = gine_inputs(device)
    with pytest.warns(UserWarning, match="as primitives, because NVRTC said no"):
        torch.testing.assert_close(run(GINE, *inputs)[0], gine(*inputs))


@pytest.mark.gpu
@pytest.mark.parametrize("order", ["shuffled", "by_target"])
def test_long_and_wide_rows_have_kernels_of_their_own(order):
    text = "target: load source float64 16 128, load edge float64 1 128, mul 0 1, sin 2 -> sum float64 3"
    given = random_edges(7, 5, 400, "hubs", order)

    def plain(x, e):
        return x.new_zeros(5, 16, 128).index_add(0, given.index[1], (x[given.index[0]] * e[:, None]).sin())

    operands = torch.randn(7, 16, 128), torch.randn(400, 128)
    ours = derivatives(lambda *each: run(text, given, *each), operands, "cuda", torch.float64, 1)
    torch.testing.assert_close(ours, derivatives(lambda *each: [plain(*each)], operands, "cpu", torch.float64, 1))


@pytest.mark.gpu
def test_a_graph_that_is_built_in_a_recording_needs_no_wait():
    given, x, e = gine_inputs("cuda", count=500)
    index, text = given.index.cuda(), f"{LOADS}, add 0 1, relu 2 -> sum float32 3, edge float32 3"
    run(text, given, x, e)
    with torch.cuda.graph(recording := torch.cuda.CUDAGraph()):
        y, m = edge_program(parse(text), Edges.of(gcnrt.Graph(index, (12, 9)), choose()), None, x, e)
    given.index = random_edges(12, 9, 500, "gaps", seed=1).index
    index.copy_(given.index), recording.replay()
    torch.testing.assert_close((y, m), (gine(given, x, e), (x[index[0]] + e).relu()))


@pytest.mark.gpu
def test_results_repeat_and_a_recording_replays_them():
    given, x, e = gine_inputs("cuda", count=50_000)
    graph, recording = given.graph("cuda"), torch.cuda.CUDAGraph()
    with gcnrt.options(kernel="sag", group_size=32):
        edges = Edges.of(graph, choose())
    (first,) = edge_program(parse(GINE), edges, None, x, e)
    with torch.cuda.graph(recording):
        (y,) = edge_program(parse(GINE), edges, None, x, e)
    for _ in range(3):
        y.fill_(torch.nan), recording.replay()
        assert torch.equal(y, first)
