"""Which CUDA compiler is chosen, and what the user is told."""

import sys
from pathlib import Path

import pytest

from gcnrt._native import BuildError, cuda
from gcnrt._native.settings import Settings
from gcnrt._native.toolchain import Torch

pytestmark = pytest.mark.usefixtures("no_system_cuda")


FILES = "lib/libcudart_static.a", "include/cuda_runtime.h", "include/cusparse.h"
NVCC = """#!/bin/sh
case $1 in
--version) echo 'Cuda compilation tools, release {version}, V{version}.1' ;;
--list-gpu-code) printf 'sm_80\\nsm_86\\nsm_90\\nsm_100\\n' ;;
*) {compiling} ;;
esac
"""


@pytest.fixture(autouse=True)
def host_compiler(monkeypatch):
    monkeypatch.setattr(cuda, "find_cxx", lambda: ["g++"])


def toolkit(root, version, files=FILES, compiling="true"):
    for name in (*files, "bin/nvcc"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch(0o755)
    (root / "bin/nvcc").write_text(NVCC.format(version=version, compiling=compiling))
    return str(root)


def choose(torch_cuda="13.0", **settings):
    return cuda.choose_cuda(Torch(Path(), "2.11.0", torch_cuda), Settings(**settings))


def test_with_no_compiler_the_choice_is_the_cpu_and_says_how_to_get_one():
    choice = choose()
    assert choice.toolkit is None
    assert "no CUDA compiler" in choice.note and "pip install" in choice.note


def test_asking_for_cuda_with_no_compiler_is_an_error():
    with pytest.raises(BuildError, match="GCNRT_CUDA=1 .* no CUDA compiler"):
        choose(cuda=True)


def test_nvcc_from_pypi_is_found(monkeypatch, tmp_path):
    toolkit(tmp_path / "nvidia/cu13", "13.0")
    monkeypatch.setattr("sys.path", [str(tmp_path), *sys.path])
    assert choose().toolkit.nvcc == tmp_path / "nvidia/cu13/bin/nvcc"
    assert choose(cuda=False).toolkit is None


@pytest.mark.parametrize("torch_cuda, expected", [("12.8", "12.4"), ("13.0", "13.1"), (None, "12.4")])
def test_torchs_major_version_is_preferred(monkeypatch, tmp_path, torch_cuda, expected):
    monkeypatch.setenv("CUDA_HOME", toolkit(tmp_path / "home", "12.4"))
    toolkit(tmp_path, "13.1")
    choice = choose(torch_cuda)
    assert (choice.toolkit.version, choice.note) == (expected, None)


def test_another_major_version_is_used_with_a_note(tmp_path):
    toolkit(tmp_path, "12.4")
    choice = choose("13.0")
    assert choice.toolkit.version == "12.4"
    assert "nvcc is CUDA 12.4 and torch has CUDA 13.0" in choice.note


def test_a_compiler_that_fails_on_a_small_kernel_gives_way_to_the_next(monkeypatch, tmp_path):
    failing = "echo 'In trial.cu:' >&2; echo 'crt/host.h: error: two versions' >&2; exit 1"
    monkeypatch.setenv("CUDA_HOME", toolkit(tmp_path / "home", "13.0", compiling=failing))
    assert choose().toolkit is None
    assert "cannot compile a small kernel (crt/host.h: error: two versions)" in choose().note
    toolkit(tmp_path, "12.8")
    assert (choose().toolkit.version, choose().toolkit.archs) == ("12.8", ("80", "86", "90", "100"))
    assert "two versions), so" in choose().note


def test_a_compiler_too_new_for_the_driver_is_passed_over(monkeypatch, tmp_path):
    toolkit(tmp_path, "13.0")
    monkeypatch.setattr(cuda, "driver_version", lambda: "12.6")
    choice = choose("12.6")
    assert choice.toolkit is None
    assert "driver runs 12.6 at most" in choice.note


def test_a_compiler_without_cpp20_is_passed_over(tmp_path):
    toolkit(tmp_path, "12.3")
    assert "is CUDA 12.3, and gcnrt needs 12.4" in choose().note


def test_cusparse_h_may_come_from_the_packages_beside_torch(monkeypatch, tmp_path):
    toolkit(tmp_path, "13.0", ["lib64/libcudart_static.a", "include/cuda_runtime.h"])
    assert "comes without cusparse.h" in choose().note
    headers = tmp_path / "site/nvidia/cu13/include"
    headers.mkdir(parents=True)
    (headers / "cusparse.h").touch()
    monkeypatch.setattr("sys.path", [str(tmp_path / "site"), *sys.path])
    assert choose().toolkit.includes == (tmp_path / "include", headers)
