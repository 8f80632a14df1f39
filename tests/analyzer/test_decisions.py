"""The analyzer's choices for a GPU, made without one: statistics come from the CPU, and the device is described."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference import Edges, edges, random_edges, widths

import gcnrt
from gcnrt._native import C

GPUS = {  # capability, multiprocessors, cycles a microsecond, bytes a microsecond, L2
    "H100": (90, 132, 1980, 3.35e6, 50 << 20),
    "A100": (80, 108, 1410, 2.0e6, 40 << 20),
    "T4": (75, 40, 1590, 0.32e6, 4 << 20),
}
every_gpu = pytest.mark.parametrize("gpu", ["H100", "A100"])


def ranking(given, width, gpu="H100", dtype=torch.float32, thorough=False, choice=None, **request):
    problem = given.graph("cpu")._native().problem(width, dtype, thorough)
    device = problem.device
    device.is_gpu, device.threads_per_processor = True, 1024 if gpu == "T4" else 2048
    device.capability, device.processors, device.cycles_per_us, device.memory_bytes_per_us, device.l2_bytes = GPUS[gpu]
    device.shared_bytes = {"H100": 228, "A100": 164, "T4": 64}[gpu] << 10
    problem.request.choice = C.Choice(*gcnrt.choice.Choice(**(choice or {})))
    for name, value in request.items():
        setattr(problem.request, name, value)
    return C.rank(problem, thorough)


def kernels(candidates):
    return {candidate.settings.kernel.name for candidate in candidates}


@pytest.fixture(scope="module")
def skewed():
    """Heavy-tailed degrees, and no locality."""
    weights = torch.randn(100_000, generator=torch.Generator().manual_seed(0)).mul(1.6).exp()
    index = torch.multinomial(weights, 2_000_000, replacement=True, generator=torch.Generator().manual_seed(1))
    return Edges(index.view(2, -1), 100_000, 100_000)


@every_gpu
@pytest.mark.parametrize("width", [16, 64, 256])
def test_a_batch_of_small_graphs_comes_out_as_spmm(gpu, width):
    assert ranking(random_edges(300_000, 300_000, 1_000_000, "blocks"), width, gpu)[0].settings.kernel.name == "spmm"


@every_gpu
@pytest.mark.parametrize("width", [16, 64, 256])
def test_a_skewed_irregular_graph_comes_out_as_sag(skewed, gpu, width):
    assert ranking(skewed, width, gpu)[0].settings.kernel.name == "sag"


@pytest.fixture(scope="module")
def cliques():
    nodes = torch.arange(20_000).view(-1, 100)
    return Edges(
        torch.stack([nodes.repeat(1, 100).flatten(), nodes.repeat_interleave(100, 1).flatten()]), 20_000, 20_000
    )


@every_gpu
def test_dense_blocks_come_out_as_tiles(cliques, gpu):
    assert ranking(cliques, 256, gpu, thorough=True)[0].settings.kernel.name == "spmm_tc"


@pytest.mark.parametrize(("gpu", "portable"), [("H100", False), ("H100", True), ("A100", False)])
def test_wgmma_is_offered_only_where_it_runs(cliques, gpu, portable):
    ranked = ranking(cliques, 256, gpu, thorough=True, choice={"kernel": "spmm_tc", "portable": portable})
    assert {each.settings.algorithm for each in ranked} == ({0, 1, 2} if gpu == "H100" and not portable else {0})


@every_gpu
def test_attention_takes_tiles_on_dense_blocks_alone(cliques, skewed, gpu):
    def best(given, **request):
        request |= {"primitive": C.Primitive.attention, "heads": 8, "gathered": 2}
        return ranking(given, 32, gpu, torch.float16, thorough=True, **request)[0].settings.kernel.name

    assert best(cliques) == "spmm_tc"
    assert "spmm_tc" not in (best(cliques, is_by_rows=True), best(skewed))


def test_a_t4_is_offered_all_but_the_tiles(cliques):
    on_t4, on_a100 = (kernels(ranking(cliques, 256, gpu, thorough=True)) for gpu in ("T4", "A100"))
    assert on_t4 == on_a100 - {"spmm_tc"}
    with pytest.raises(ValueError, match="'spmm_tc' needs compute capability 8.0, and this GPU runs code for 7.5"):
        ranking(cliques, 256, "T4", thorough=True, choice={"kernel": "spmm_tc"})


def test_hidden_communities_are_visited_together_when_the_features_outgrow_l2():
    given = random_edges(120_000, 120_000, 1_500_000, "blocks")
    given.index = torch.randperm(120_000)[given.index]
    assert ranking(given, 512, thorough=True)[0].settings.by_community


def test_deterministic_mode_is_offered_only_what_repeats(skewed):
    assert not all(candidate.repeatable for candidate in ranking(skewed, 64))
    assert all(candidate.repeatable for candidate in ranking(skewed, 64, deterministic=True))


@pytest.mark.parametrize(
    ("width", "deterministic", "message"), [(8, True, "may vary"), (2**16, False, "at most 65535")]
)
def test_cusparse_is_kept_from_its_known_faults(width, deterministic, message):
    given = random_edges(50, 50, 300)
    assert "cusparse" not in kernels(ranking(given, width, deterministic=deterministic))
    with pytest.raises(ValueError, match=message):
        ranking(given, width, choice={"kernel": "cusparse"}, deterministic=deterministic)


def test_tma_needs_hopper_and_is_off_in_portable_mode():
    given = random_edges(500, 500, 9000, "blocks")

    def uses_tma(gpu, portable):
        return any(each.settings.tma for each in ranking(given, 128, gpu, thorough=True, choice={"portable": portable}))

    assert (uses_tma("H100", False), uses_tma("H100", True), uses_tma("A100", False)) == (True, False, False)


def test_a_group_size_that_needs_too_many_partial_sums_is_raised(skewed):
    assert {each.settings.group_size for each in ranking(skewed, 16, choice={"group_size": 2})} == {2}
    assert min(each.settings.group_size for each in ranking(skewed, 4096, choice={"group_size": 2})) >= 16


@given(
    edges(),
    widths(),
    st.sampled_from([torch.float32, torch.float64, torch.bfloat16]),
    st.sampled_from(["auto", "sag", "spmm", "sag_push"]),
    st.sampled_from([0, 32, 96, 1024]),
)
def test_every_problem_has_a_launchable_candidate_with_a_finite_estimate(given, width, dtype, kernel, threads):
    candidates = ranking(given, width, dtype=dtype, choice={"kernel": kernel, "threads_per_block": threads})
    assert candidates
    assert kernel == "auto" or kernels(candidates) == {kernel}
    assert [each.estimated_us for each in candidates] == sorted(each.estimated_us for each in candidates)
    for each in candidates:
        assert 0 < each.estimated_us < 1e6
        assert each.settings.row_group.lanes * each.settings.row_group.subwarps in (1, 2, 4, 8, 16, 32)
        assert each.settings.kernel.name == "cusparse" or each.settings.threads_per_block == (threads or 128)


@every_gpu
@pytest.mark.parametrize("primitive", ["edge_reduction", "edge_softmax", "attention", "attention_by_source"])
def test_passes_split_hubs_and_leave_even_rows_whole(skewed, gpu, primitive):
    request = {"primitive": getattr(C.Primitive, primitive), "heads": 8}
    even = random_edges(100_000, 100_000, 400_000, "blocks")
    assert ranking(skewed, 8, gpu, **request)[0].settings.kernel.name == "sag"
    assert kernels(ranking(even, 8, gpu, **request)) == {"sag", "spmm"}
    assert ranking(even, 8, gpu, **request)[0].settings.group_size in (0, 16, 32)


@given(edges(), st.integers(1, 256), st.sampled_from([torch.float32, torch.float64, torch.bfloat16]))
def test_attentions_lanes_cover_a_head_within_a_warp(given, width, dtype):
    for candidate in ranking(given, width, dtype=dtype, primitive=C.Primitive.attention):
        row_group = candidate.settings.row_group
        assert row_group.lanes in (1, 2, 4, 8, 16, 32) and candidate.repeatable
        assert row_group.lanes * row_group.vectors * (8 if dtype.itemsize == 2 else 4) >= width


def test_attention_is_explained(device):
    graph = random_edges(2000, 2000, 60_000, "hubs").graph(device)
    decision = gcnrt.explain_kernel(graph, 8, primitive="attention", heads=8)
    assert decision.reason.startswith("sag scores, normalises and sums rows in groups")
    assert "recomputes" in gcnrt.explain_kernel(graph, 8, primitive="attention", backward=True).reason
