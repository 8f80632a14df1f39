import warnings

import pytest

from gcnrt.compiler import InterpretedWarning, target


@pytest.fixture
def never_interpreted():
    with warnings.catch_warnings():
        warnings.simplefilter("error", InterpretedWarning)
        yield


@pytest.fixture
def generating(monkeypatch):
    """The CPU gets a GPU's edge programs, and runs them through the primitives."""
    monkeypatch.setattr(target, "can_generate", lambda device: True)


@pytest.fixture
def not_generating(monkeypatch):
    """As on a GPU without NVRTC."""
    monkeypatch.setattr(target, "can_generate", lambda device: False)
