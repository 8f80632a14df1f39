"""The autotuner on a fake clock: a function of each candidate says how long a call takes, or None for no memory."""

import collections

import pytest
import torch
from reference import random_edges

from gcnrt._native import C
from gcnrt.ops.dense import tuning


def h100():
    device = C.Device()
    device.is_gpu, device.capability, device.processors, device.threads_per_processor = True, 90, 132, 2048
    device.cycles_per_us, device.memory_bytes_per_us, device.l2_bytes = 1980, 3.35e6, 50 << 20
    return device


@pytest.fixture(scope="module")
def problem():
    """The estimates of sag, sag_push and cusparse are close, and that of spmm is hopeless."""
    problem = random_edges(2000, 2000, 20_000, "hubs").graph("cpu")._native().problem(16, torch.float32, True)
    problem.device = h100()
    return problem


def name_of(settings):
    return settings.kernel.name, settings.describe(h100())


def winner(problem, times):
    return C.fake_autotuning(problem, lambda settings: times.get(settings.kernel.name, 50))[0]


@pytest.mark.parametrize("kernel", ["sag", "sag_push"])
def test_the_fastest_wins_whatever_the_estimates(problem, kernel):
    chosen = winner(problem, {kernel: 20})
    assert (chosen.settings.kernel.name, chosen.measured_us) == (kernel, 20)


@pytest.mark.parametrize(("push_us", "kernel"), [(99, "sag"), (96, "sag_push")])
def test_atomics_must_win_by_a_margin(problem, push_us, kernel):
    assert winner(problem, {"sag": 100, "sag_push": push_us}).settings.kernel.name == kernel


def test_what_does_not_fit_in_memory_is_passed_over(problem):
    assert winner(problem, {"sag": None}).settings.kernel.name == "sag_push"


@pytest.mark.parametrize("kernel", ["spmm", "cusparse"])
def test_neither_a_hopeless_estimate_nor_the_baseline_is_timed(problem, kernel):
    assert winner(problem, {kernel: 1}).measured_us == 50


@pytest.mark.parametrize(("us", "calls"), [(1, 18), (50, 5), (1000, 2)])
def test_long_calls_are_repeated_less(problem, us, calls):
    counts = collections.Counter()
    C.fake_autotuning(problem, lambda settings: counts.update([name_of(settings)]) or us)
    assert set(counts.values()) == {calls}


def test_a_first_call_that_builds_the_plan_is_not_timed(problem):
    built = set()

    def run(settings):
        is_first = name_of(settings) not in built
        built.add(name_of(settings))
        return 10_000 if is_first else 400

    assert C.fake_autotuning(problem, run)[0].measured_us == 400


def test_a_new_leaders_neighbours_are_timed_too(problem):
    timed = []
    C.fake_autotuning(problem, lambda settings: timed.append(name_of(settings)) or 50)
    times = dict.fromkeys(timed, 50) | {timed[-1]: 40}
    assert C.fake_autotuning(problem, lambda settings: times.get(name_of(settings), 30))[0].measured_us == 30


@pytest.fixture
def gemm():
    """Makes a call of a GEMM whose estimates are equal, and returns our plan or None for cuBLAS."""
    form, layout = C.dense.Form.float32, C.dense.Layout.tall
    problem, kernels = C.dense.Problem(form, layout, 100_000, 128, 128), [(form, layout, (128, 128), 5, 1, 1)]
    ours_us = C.dense.choose(problem, h100(), C.dense.Profile(kernels, []))[2]
    profile = C.dense.Profile(kernels, [(form, layout, 16, ours_us, 1e18, 1e18)])
    yield lambda run: C.fake_gemm_call(problem, h100(), profile, run)
    tuning.forget_profiles()


def test_a_gemm_is_autotuned_at_its_fourth_call_and_never_again(gemm):
    runs = []
    calls = [(gemm(lambda plan: runs.append(plan) or (20 if plan else 30)) is not None, len(runs)) for _ in range(6)]
    assert runs and calls == [(False, 0)] * 3 + [(True, len(runs))] * 3


@pytest.mark.parametrize(("ours_us", "wins"), [(97, True), (99, False), (None, False)])
def test_a_gemm_leaves_cublas_only_for_a_clear_gain(gemm, ours_us, wins):
    plans = [gemm(lambda plan: ours_us if plan else 100) for _ in range(4)]
    assert (plans[-1] is not None) == wins
