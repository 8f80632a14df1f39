"""Which finished build serves a process."""

import pytest

from gcnrt._native import store
from gcnrt._native.cuda import CudaChoice, Toolkit
from gcnrt._native.settings import Settings
from gcnrt._native.stamp import Stamp, digest, python_abi, stamp_path
from gcnrt._native.toolchain import Torch

COMPILED = "compiled afresh"


@pytest.fixture
def library_for(monkeypatch, tmp_path):
    """Asks an installed gcnrt for its library, given the stamp of the one in its wheel."""
    monkeypatch.setattr(store, "build", lambda *arguments, **options: COMPILED)
    for folder in ("csrc", "prebuilt"):
        (tmp_path / folder).mkdir()
    prebuilt = tmp_path / "prebuilt" / "_C.so"
    prebuilt.touch()

    def ask(stamp, has_nvcc, settings, stamp_text=None):
        toolkit = Toolkit(tmp_path, "13.0", tmp_path, ()) if has_nvcc else None
        monkeypatch.setattr(store, "choose_cuda", lambda *arguments: CudaChoice(toolkit))
        fields = {"torch": "2.11.0", "python": python_abi(), "sources": digest(tmp_path / "csrc"), **stamp}
        Stamp(**fields).write(prebuilt)
        if stamp_text is not None:
            stamp_path(prebuilt).write_text(stamp_text)
        library = store.Store(tmp_path).library(Torch(tmp_path, "2.11.0", "13.0"), settings)
        return "reused" if library == prebuilt else library

    return ask


GPU = {"cuda": "13.0", "archs": ("80", "90")}


@pytest.mark.parametrize(
    "stamp, has_nvcc, settings, expected",
    [
        pytest.param(GPU, False, Settings(), "reused", id="a GPU build outlives its compiler"),
        pytest.param({}, False, Settings(), "reused", id="a CPU build serves without nvcc"),
        pytest.param({}, True, Settings(), COMPILED, id="installing nvcc brings the GPU kernels"),
        pytest.param(GPU, False, Settings(cuda=False), COMPILED, id="the CPU alone is asked for"),
        pytest.param(GPU, True, Settings(archs=("100",)), COMPILED, id="other GPUs are asked for"),
        pytest.param({**GPU, "werror": True}, True, Settings(), "reused", id="a strict build serves everyone"),
        pytest.param({**GPU, "torch": "2.12.0"}, True, Settings(), COMPILED, id="another torch"),
        pytest.param({**GPU, "python": "cpython-39"}, True, Settings(), COMPILED, id="another Python"),
        pytest.param({**GPU, "sources": "older"}, True, Settings(), COMPILED, id="other sources"),
    ],
)
def test_a_build_is_reused_only_when_it_fits(library_for, stamp, has_nvcc, settings, expected):
    assert library_for(stamp, has_nvcc, settings) == expected


@pytest.mark.parametrize("text", ["", "[]", "null", '{"format": 1}', '{"format": 2}'])
def test_an_unreadable_stamp_means_a_new_build(library_for, text):
    assert library_for({}, False, Settings(), stamp_text=text) == COMPILED
