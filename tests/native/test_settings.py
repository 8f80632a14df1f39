"""The build's environment variables."""

import re

import pytest

from gcnrt._native import BuildError
from gcnrt._native.settings import Settings


@pytest.mark.parametrize(
    "text, archs",
    [("", ("80", "90")), ("90", ("90",)), ("9.0;8.0", ("80", "90")), ("sm_100, 86 86", ("86", "100"))],
)
def test_architectures_are_read_as_people_write_them(monkeypatch, text, archs):
    monkeypatch.setenv("GCNRT_CUDA_ARCHS", text)
    assert Settings.from_environment().archs == archs


@pytest.mark.parametrize(
    "name, value",
    [("GCNRT_CUDA_ARCHS", "75"), ("GCNRT_CUDA_ARCHS", "hopper"), ("GCNRT_CUDA", "no"), ("MAX_JOBS", "0")],
)
def test_a_bad_value_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(BuildError, match=re.escape(f"{name} is '{value}', but it must")):
        Settings.from_environment()
