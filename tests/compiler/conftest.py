import warnings

import pytest

from gcnrt.compiler import InterpretedWarning, target
from gcnrt.ops.programs import rectified


@pytest.fixture
def never_interpreted():
    with warnings.catch_warnings():
        warnings.simplefilter("error", InterpretedWarning)
        yield


@pytest.fixture
def generating(monkeypatch):
    """The CPU gets a GPU's edge programs, and runs them through the primitives."""
    monkeypatch.setattr(target, "can_generate", lambda device: True)
    monkeypatch.setattr(rectified, "kernels", target)


@pytest.fixture
def not_generating(monkeypatch):
    """As on a GPU without NVRTC."""
    monkeypatch.setattr(target, "can_generate", lambda device: False)
