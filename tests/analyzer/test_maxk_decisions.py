"""The choices for sparse features on a GPU, made without one: the statistics are made up, and the device described."""

import pytest
import torch
from reference import random_edges

import gcnrt
from gcnrt._native import C
from gcnrt.choice import Choice

ATOMIC = {"sspmm_push", "sspmm_windows"}


def ranking(nodes, degree, width=256, k=32, backward=False, per_window=None, capability=90, choice=None, **request):
    """Every row has `degree` far neighbours. A source has `per_window` edges into each window that it has any into."""
    problem = C.SparseProblem()
    device = problem.device
    device.is_gpu, device.threads_per_processor, device.capability, device.processors = True, 2048, capability, 132
    device.cycles_per_us, device.memory_bytes_per_us, device.l2_bytes = 1980, 3.35e6, 50 << 20
    for stats in (problem.by_target, problem.by_source):
        stats.rows, stats.columns, stats.edges, stats.degrees.largest = nodes, nodes, nodes * degree, degree
        stats.degrees.rows, stats.degrees.edges = (only(1 + (degree - 1).bit_length(), n) for n in (nodes, stats.edges))
        stats.natural.distances = only(nodes.bit_length() - 1, stats.edges)
        if per_window is not None:
            stats.natural.has_census = True
            stats.natural.census.columns = only(per_window - 1, stats.edges / per_window, 64)
    problem.request.k, problem.request.backward = k, backward
    for name, value in (request | {"width": width, "choice": C.Choice(*Choice(**(choice or {})))}).items():
        setattr(problem.request.dense, name, value)
    return [candidate.settings for candidate in problem.rank()]


def only(index, value, length=33):
    return [value * (each == index) for each in range(length)]


def forms(ranked):
    return [settings.form for settings in ranked]


@pytest.mark.parametrize("capability", [75, 80, 90])
def test_a_large_graph_of_high_degree_stays_sparse_both_ways(capability):
    assert forms(ranking(200_000, 500, capability=capability))[0] == "spgemm"
    assert forms(ranking(200_000, 500, backward=True, capability=capability))[0] in ATOMIC


@pytest.mark.parametrize(("capability", "fits"), [(75, False), (86, True)])
def test_a_t4_is_asked_for_no_more_than_its_64_kib_of_shared_memory(capability, fits):
    assert ("spgemm" in forms(ranking(10_000, 200, width=5000, capability=capability))) == fits


@pytest.mark.parametrize("backward", [False, True])
def test_whole_rows_win_where_most_columns_are_kept(backward):
    assert forms(ranking(10_000, 200, k=200, backward=backward))[0] == "dense"


def test_whole_rows_win_where_tensor_cores_serve_dense_blocks():
    assert forms(ranking(300_000, 64, per_window=60))[0] == "dense"


def test_windows_win_only_where_a_source_has_several_edges_into_one():
    clustered, scattered = (forms(ranking(200_000, 500, backward=True, per_window=edges)) for edges in (4, 1))
    assert clustered[0] == "sspmm_windows"
    assert scattered.index("sspmm_push") < scattered.index("sspmm_windows")


def test_deterministic_mode_leaves_no_atomic_form():
    assert set(forms(ranking(200_000, 500, backward=True, per_window=4, deterministic=True))) == {"sspmm_pull", "dense"}
    with pytest.raises(ValueError, match="'sag_push' adds atomically"):
        ranking(1000, 5, backward=True, deterministic=True, choice={"kernel": "sag_push"})


@pytest.mark.parametrize(
    ("kernel", "forward", "backward"),
    [("sag", {"spgemm"}, {"sspmm_pull"}), ("sag_push", {"spgemm"}, ATOMIC), ("spmm", {"dense"}, {"dense"})],
)
def test_a_forced_kernel_leaves_only_its_forms(kernel, forward, backward):
    ways = (ranking(1000, 5, backward=way, per_window=2, choice={"kernel": kernel}) for way in (False, True))
    assert [set(forms(ranked)) for ranked in ways] == [forward, backward]


def test_sums_that_do_not_fit_in_shared_memory_go_dense_or_raise():
    assert forms(ranking(1000, 50, width=8000)) == ["dense"]
    with pytest.raises(ValueError, match="needs more shared memory"):
        ranking(1000, 50, width=1024, choice={"kernel": "sag", "threads_per_block": 1024})


@pytest.mark.parametrize(
    ("case", "expected"),
    [({}, True), ({"capability": 80}, False), ({"choice": {"portable": True}}, False), ({"k": 30}, False)],
)
def test_vector_atomics_need_hopper_and_whole_vectors(case, expected):
    assert any(settings.vector_atomics for settings in ranking(1000, 50, backward=True, **case)) == expected


def test_tiny_groups_grow_until_their_partial_sums_fit():
    (settings,) = ranking(200_000, 500, choice={"kernel": "sag", "group_size": 1})
    assert settings.group_size == 512


def test_the_explanation_names_the_form_and_its_rival(device):
    decision = gcnrt.explain_maxk(random_edges(500, 500, 20_000).graph(device), 256, 8, torch.bfloat16)
    assert {each.kernel for each in decision.candidates} == {"spgemm", "dense"}
    assert decision.kernel == decision.candidates[0].kernel
    assert all(word in str(decision) for word in ("spgemm", "dense", "k = 8 of 256"))


@pytest.mark.gpu
def test_the_first_call_after_optimize_autotunes():
    graph, x = random_edges(500, 500, 20_000, "blocks").graph("cuda"), torch.randn(500, 64, device="cuda")
    before = gcnrt.aggregate(graph, gcnrt.maxk(x, 8))
    assert gcnrt.explain_maxk(graph, 64, 8).candidates[0].measured_us is None
    torch.testing.assert_close(gcnrt.aggregate(graph.optimize(64), gcnrt.maxk(x, 8)), before)
    assert gcnrt.explain_maxk(graph, 64, 8).candidates[0].measured_us > 0
