import warnings
from contextlib import nullcontext

import cuda_stand_in
import pytest
import quick_inductor

from gcnrt.compiler import CompileWarning


@pytest.fixture
def device(device, request, monkeypatch):
    """The real CUDA graphs on a GPU, and the stand-in on the CPU."""
    cuda_stand_in.install_for_replays(monkeypatch, device)
    with (
        warnings.catch_warnings(),
        nullcontext() if "real_inductor" in request.fixturenames else quick_inductor.installed(),
    ):
        warnings.simplefilter("error", CompileWarning)
        yield device


@pytest.fixture
def real_inductor():
    pass
