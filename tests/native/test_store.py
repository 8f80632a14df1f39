"""Which finished build serves a process."""

import pytest

from gcnrt._native import cuda, store
from gcnrt._native.cuda import CudaChoice, Toolkit
from gcnrt._native.recipe import Kernels
from gcnrt._native.settings import Settings
from gcnrt._native.stamp import Stamp, digest, python_abi, stamp_path
from gcnrt._native.toolchain import Torch

COMPILED, LINKED = "compiled afresh", "new bindings"


@pytest.fixture
def library_for(monkeypatch, tmp_path):
    """Asks an installed gcnrt for its library, given the stamp of the one in its wheel."""
    monkeypatch.setattr(store, "build", lambda *given, **options: LINKED if isinstance(given[3], Kernels) else COMPILED)
    monkeypatch.setattr(cuda, "driver_version", lambda: "13.0")
    for folder in ("csrc", "prebuilt"):
        (tmp_path / folder).mkdir()
    prebuilt = tmp_path / "prebuilt" / "_C.so"
    for name in ("_C.so", "libkernels.a", "libcudart_static.a"):
        prebuilt.with_name(name).touch()

    def ask(stamp, has_nvcc, settings, stamp_text=None):
        toolkit = Toolkit(tmp_path, "13.0", tmp_path, (), ("80", "90", "100")) if has_nvcc else None
        monkeypatch.setattr(store, "choose_cuda", lambda *arguments: CudaChoice(toolkit))
        fields = {"torch": "2.11.0", "python": python_abi(), "sources": digest(tmp_path / "csrc"), **stamp}
        Stamp(**fields).write(prebuilt)
        if stamp_text is not None:
            stamp_path(prebuilt).write_text(stamp_text)
        library = store.Store(tmp_path).library(Torch(tmp_path, "2.11.0", "13.0"), settings)
        return "reused" if library == prebuilt else library

    return ask


GPU = {"cuda": "13.0", "archs": ("80", "90")}
OLDER = {**GPU, "cuda": "12.8"}


@pytest.mark.parametrize(
    "stamp, has_nvcc, settings, expected",
    [
        pytest.param(GPU, False, Settings(), "reused", id="a GPU build outlives its compiler"),
        pytest.param({}, False, Settings(), "reused", id="a CPU build serves without nvcc"),
        pytest.param({}, True, Settings(), COMPILED, id="installing nvcc brings the GPU kernels"),
        pytest.param(GPU, False, Settings(cuda=False), COMPILED, id="the CPU alone is asked for"),
        pytest.param(GPU, True, Settings(archs=("100",)), COMPILED, id="other GPUs are asked for"),
        pytest.param({**GPU, "werror": True}, True, Settings(), "reused", id="a strict build serves everyone"),
        pytest.param({**GPU, "torch": "2.12.0"}, True, Settings(), LINKED, id="another torch"),
        pytest.param({**GPU, "torch": "2.12.0"}, False, Settings(), LINKED, id="another torch, and no nvcc"),
        pytest.param({**OLDER, "torch": "2.12.0"}, True, Settings(), COMPILED, id="a torch of another CUDA"),
        pytest.param({**OLDER, "torch": "2.12.0"}, False, Settings(), LINKED, id="the same, and no nvcc"),
        pytest.param({**GPU, "cuda": "14.0", "torch": "2.12.0"}, False, Settings(), COMPILED, id="an older driver"),
        pytest.param(GPU, True, Settings(gpus=("90",)), "reused", id="a GPU that it has code for"),
        pytest.param(GPU, True, Settings(gpus=("100",)), COMPILED, id="a GPU that it has only PTX for"),
        pytest.param(GPU, False, Settings(gpus=("100",)), "reused", id="that GPU, and no nvcc"),
        pytest.param({**GPU, "archs": ("100",)}, True, Settings(gpus=("120",)), "reused", id="a GPU too new for nvcc"),
        pytest.param({**GPU, "python": "cpython-39"}, True, Settings(), LINKED, id="another Python"),
        pytest.param({**GPU, "sources": "older"}, True, Settings(), COMPILED, id="other sources"),
    ],
)
def test_a_build_is_reused_only_when_it_fits(library_for, stamp, has_nvcc, settings, expected):
    assert library_for(stamp, has_nvcc, settings) == expected


@pytest.mark.parametrize(
    "settings, is_kept",
    [(Settings(), True), (Settings(gpus=("90",)), False), (Settings(cuda=True), False), (Settings().portable(), False)],
)
def test_a_checkout_keeps_its_cpu_build_until_a_gpu_is_wanted(library_for, monkeypatch, tmp_path, settings, is_kept):
    monkeypatch.setattr(store.Store, "is_checkout", True)
    monkeypatch.setattr(store.Store, "sources", tmp_path / "csrc")
    assert library_for({}, True, settings) == ("reused" if is_kept else COMPILED)


@pytest.mark.parametrize("text", ["", "[]", "null", '{"format": 1}', '{"format": 2}'])
def test_an_unreadable_stamp_means_a_new_build(library_for, text):
    assert library_for({}, False, Settings(), stamp_text=text) == COMPILED
