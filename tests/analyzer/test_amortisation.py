"""What a Decision says, and how preparation is bought as a graph is reused."""

import contextlib
import resource
from pathlib import Path

import pytest
import torch
from reference import random_edges

import gcnrt
from gcnrt._native import C
from gcnrt.graph.decision import from_native


def test_a_decision_gives_its_reason_and_each_kernels_estimate(device):
    decision = gcnrt.explain_kernel(random_edges(3000, 3000, 40_000, "hubs").graph(device), 32)
    assert decision.reason.startswith(decision.kernel)
    assert {"sag", "spmm", "sag_push"} <= {each.kernel for each in decision.candidates}
    assert all(each.estimated_us > 0 and each.measured_us is None for each in decision.candidates)
    assert all(each.kernel in str(decision) for each in decision.candidates)
    assert decision.repeatable


def test_optimize_adds_measurements_and_forced_kernels_use_them(device):
    graph = random_edges(3000, 3000, 40_000, "hubs").graph(device).optimize(32)
    decision = gcnrt.explain_kernel(graph, 32)
    assert "measured" in decision.reason
    assert gcnrt.explain_kernel(graph, 32, kernel=decision.kernel).candidates == decision.candidates[:1]


@pytest.mark.gpu
def test_a_new_graph_is_pushed_until_its_csr_is_amortised():
    given = random_edges(50, 50, 3000)
    graph, x = given.graph("cuda"), torch.randint(9, (50, 1), device="cuda").float()
    ran = []
    for _ in range(30):
        assert torch.equal(gcnrt.aggregate(graph, x).cpu(), given.scatter(x.cpu()))
        ran.append(from_native(C.last_decision()))
    pushed = [decision.kernel == "sag_push" for decision in ran]
    assert pushed[0]
    assert "not been used enough" in ran[0].reason
    assert pushed == sorted(pushed, reverse=True)
    assert ran[-1].kernel == gcnrt.explain_kernel(graph, 1).kernel != "sag_push"


def test_a_graph_that_is_used_long_enough_is_autotuned():
    graph, x = random_edges(2000, 2000, 200_000).graph("cpu"), torch.ones(2000, 256)
    gcnrt.aggregate(graph, x)
    assert gcnrt.explain_kernel(graph, 256).candidates[0].measured_us is None
    for _ in range(250):
        gcnrt.aggregate(graph, x)
    assert gcnrt.explain_kernel(graph, 256).candidates[0].measured_us > 0


@contextlib.contextmanager
def address_space_for(size):
    """Lets this process map only this many more bytes."""
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (mapped + size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def test_preparation_that_does_not_fit_in_the_hosts_memory_is_skipped():
    graph, x = gcnrt.Graph([[0, 1], [1, 2]], 10_000_000), torch.ones(10_000_000, 1)
    expected = gcnrt.aggregate(graph, x, kernel="spmm")
    with address_space_for(3 * x.nbytes):  # Enough for autotuning's features and result, but not for communities.
        graph.optimize(1)
    assert gcnrt.explain_kernel(graph, 1).candidates[0].measured_us > 0
    assert torch.equal(gcnrt.aggregate(graph, x), expected)
