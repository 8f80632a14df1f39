"""Every setting that the analyzer can propose gives the right result, not just the ones that it tends to choose."""

import pytest
import torch
from reference import DTYPES, Edges, gcn_matrix, random_edges

import gcnrt
from gcnrt._native import C


def shuffled_communities():
    """Dense communities with shuffled ids, sparse edges between them, a hub, and a few repeated edges."""
    dense, sparse = random_edges(900, 900, 16_000, "blocks"), random_edges(900, 900, 3000, "hubs", seed=1)
    return Edges(torch.randperm(900)[torch.cat([dense.index, sparse.index], 1)], 900, 900)


def proposals(graph, width, dtype):
    return [candidate.settings for candidate in C.rank(graph._native().problem(width, dtype, True), True)]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("width", [3, 16, 41, 136])
def test_every_proposal_sums_small_integers_exactly(device, dtype, width):
    given = shuffled_communities()
    weight = torch.randint(1, 3, (given.count,)).float() if width % 2 else None
    graph, x = given.graph(device, weight), torch.randint(-2, 3, (900, width)).to(device, dtype)
    expected = (given.dense(weight) @ x.cpu().double()).to(device, dtype)
    for number, settings in enumerate(proposals(graph, width, dtype)):
        if settings.kernel.name == "spmm":  # Only large graphs are offered more rounds.
            settings.rounds = 1 + number % 3
        y = torch.full_like(expected, float("nan"))
        graph._native().time_us(x, y, settings, 0)
        assert torch.equal(y, expected), (
            settings.kernel,
            settings.describe(graph._native().problem(1, dtype, False).device),
        )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("width", [7, 64, 200])
@pytest.mark.parametrize("by_community", [False, True])
@pytest.mark.parametrize("min_column_edges", [1, 2, 3])
def test_hybrid_plans_apply_scales_and_loops_once(device, weighted, width, by_community, min_column_edges):
    given = shuffled_communities()
    given.index = given.index[:, given.index[0] != given.index[1]]
    weight = torch.rand(given.count) + 0.5 if weighted else None
    graph, x = given.graph(device, weight).gcn_norm(), torch.randn(900, width, device=device)
    problem = graph._native().problem(width, torch.float32, True)
    problem.request.choice = C.Choice("spmm_tc", 0, 0, False, False)
    settings = C.rank(problem, False)[0].settings
    settings.by_community, settings.min_column_edges = by_community, min_column_edges
    exact = gcn_matrix(given, weight) @ x.cpu().double()
    for settings.tma in {False, problem.device.capability >= 90}:
        y = torch.full_like(x, float("nan"))
        graph._native().time_us(x, y, settings, 0)
        assert (y.cpu() - exact).norm() < 3 * torch.finfo(torch.float32).eps * exact.norm()


@pytest.mark.parametrize("weighted", [False, True])
def test_an_optimised_graph_gives_the_same_results_and_gradients(device, weighted):
    given = shuffled_communities()
    weight = torch.rand(given.count) if weighted else None
    graph = given.graph(device, weight).optimize(24)
    x = torch.randn(900, 24, device=device, requires_grad=True)
    y = gcnrt.aggregate(graph, x)
    (gradient,) = torch.autograd.grad(y, x, x)
    assert gcnrt.explain_kernel(graph, 24).candidates[0].measured_us > 0
    for ours, matrix in ((y, given.dense(weight)), (gradient, given.dense(weight).t())):
        torch.testing.assert_close(ours.cpu().double(), matrix @ x.cpu().double(), atol=1e-4, rtol=1e-5)


@pytest.mark.gpu
@pytest.mark.parametrize("portable", [False, True])
def test_tf32_is_used_only_when_torch_and_the_options_allow_it(portable):
    given = random_edges(256, 256, 8000, "blocks")
    graph, x = given.graph("cuda"), torch.randn(256, 64, device="cuda")
    exact = given.dense() @ x.cpu().double()

    def error(**options):
        with gcnrt.options(kernel="spmm_tc", portable=portable, **options):
            return (gcnrt.aggregate(graph, x).cpu() - exact).norm() / exact.norm()

    assert error() < 2e-7
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        assert 2e-7 < error() < 2**-11
        assert error(precision="float32") < 2e-7
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False


def test_a_window_that_holds_a_hub_is_shared_by_many_blocks_and_still_summed_once(device):
    sources = torch.arange(50_000)
    given = Edges(torch.stack([sources, sources % 3]), 50_000, 100)
    x = torch.randint(-4, 5, (50_000, 4)).float()
    y = gcnrt.aggregate(given.graph(device), x.to(device), kernel="spmm_tc")
    assert torch.equal(y.cpu(), given.scatter(x))
