"""Fixtures that every test shares."""

import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, register_random, settings

settings.register_profile(
    "quick", max_examples=20, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=300)
settings.load_profile(os.environ.get("GCNRT_TEST_PROFILE", "quick"))


class TorchRandom:
    """Hypothesis seeds it before each example, so that one which fails does so again, and can be shrunk."""

    seed, getstate, setstate = map(staticmethod, (torch.manual_seed, torch.get_rng_state, torch.set_rng_state))


register_random(TORCH_RANDOM := TorchRandom())


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """On a T4, or in a build for it alone, a test that forces a kernel for tensor cores gets that far."""
    try:
        return (yield)
    except ValueError as refusal:
        if item.get_closest_marker("gpu") and "this GPU runs code for 7.5" in str(refusal):
            pytest.skip("needs the kernels for tensor cores")
        raise


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def test_data():
    """The folder of real graphs and files, which is not part of the repository."""
    folder = os.environ.get("GCNRT_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set GCNRT_TEST_DATA to the folder of real graphs and files")
    return Path(folder).resolve()


@pytest.fixture
def every_network(monkeypatch):
    """Each network that the compiler finds becomes one program, whatever its size, type and device."""
    from gcnrt.compiler import target
    from gcnrt.compiler.generation import network_choice
    from gcnrt.compiler.passes import generation

    monkeypatch.setattr(target, "can_generate", lambda device: True)
    monkeypatch.setattr(network_choice, "FEWEST_ROWS", 0)
    verdict = target.Verdict(network_choice.NETWORK, "the test says so", None)
    monkeypatch.setattr(generation, "verdict_on_network", lambda program, rows, line: verdict._replace(line=line))


@pytest.fixture
def small_blocks(monkeypatch):
    """So that a model of a few small layers is compiled in blocks."""
    from gcnrt.compiler.blocks import invariants, repeats

    monkeypatch.setattr(repeats, "LEAST_SAVED", 4)
    for module in invariants, repeats:
        monkeypatch.setattr(module, "LEAST_BLOCK", 3)
