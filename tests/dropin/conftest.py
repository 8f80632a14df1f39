import pytest
import torch

import gcnrt


@pytest.fixture
def installed():
    gcnrt.install()
    yield
    gcnrt.uninstall()


@pytest.fixture
def graph():
    """(x, edge_index)"""
    return torch.randn(9, 4), torch.randint(9, (2, 30))
