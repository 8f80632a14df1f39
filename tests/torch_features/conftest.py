import pytest
import torch


@pytest.fixture
def fresh_compiler():
    """All cases share one `forward`, whose compiled forms would otherwise add up to torch's limit."""
    torch.compiler.reset()
    yield
    torch.compiler.reset()
