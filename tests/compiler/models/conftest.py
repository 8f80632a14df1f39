import pytest
import torch

from gcnrt import _dynamo


@pytest.fixture(autouse=True)
def quick_inductor(request, monkeypatch):
    """Inductor takes a minute for what AOTAutograd, its first stage, takes seconds. All of our passes still run."""
    if "real_inductor" not in request.fixturenames:
        monkeypatch.setattr(_dynamo, "inductor", torch._dynamo.lookup_backend("aot_eager"))
    yield
    torch.compiler.reset()


@pytest.fixture
def real_inductor():
    pass
