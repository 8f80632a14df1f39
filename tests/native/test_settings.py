"""The build's environment variables."""

import ctypes
import re
import subprocess

import pytest

from gcnrt._native import BuildError, gpus, settings
from gcnrt._native.settings import Settings


@pytest.mark.parametrize(
    "text, archs",
    [("", ()), ("7.5", ("75",)), ("9.0;8.0", ("80", "90")), ("sm_100, 86 86", ("86", "100"))],
)
def test_architectures_are_read_as_people_write_them(monkeypatch, text, archs):
    monkeypatch.setenv("GCNRT_CUDA_ARCHS", text)
    assert Settings.from_environment().archs == archs


@pytest.mark.parametrize(
    "name, value",
    [("GCNRT_CUDA_ARCHS", "70"), ("GCNRT_CUDA_ARCHS", "hopper"), ("GCNRT_CUDA", "no"), ("MAX_JOBS", "0")],
)
def test_a_bad_value_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(BuildError, match=re.escape(f"{name} is '{value}', but it must")):
        Settings.from_environment()


@pytest.mark.parametrize(
    "capabilities, known, archs",
    [
        ((), ("80", "90", "120"), ("75", "80", "90")),
        ((70,), ("70", "75", "80", "90"), ("75", "80", "90")),
        ((75,), ("70", "72", "75", "80", "90"), ("75",)),
        ((70, 90), ("75", "80", "90", "120"), ("90",)),
        ((75, 86, 89, 120), ("75", "80", "86", "90", "100", "120", "121"), ("75", "80", "120")),
        ((100, 120), ("80", "86", "89", "90"), ("90",)),
    ],
)
def test_a_build_is_for_the_gpus_that_are_there(monkeypatch, capabilities, known, archs):
    monkeypatch.setattr(settings, "capabilities", lambda: capabilities)
    assert Settings.from_environment().archs_for(known) == archs
    assert set(Settings.from_environment().portable().archs_for(known)) == {*archs, "75", "80", "90"}
    monkeypatch.setenv("GCNRT_CUDA_ARCHS", "86")
    assert Settings.from_environment().portable().archs_for(known) == ("86",)


NVML = """
static int capabilities[] = {120, 89, 0, 86};
int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { *count = 4; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, int** gpu) { *gpu = capabilities + index; return **gpu ? 0 : 4; }
int nvmlDeviceGetCudaComputeCapability(int* gpu, int* major, int* minor) {
  *major = *gpu / 10, *minor = *gpu % 10;
  return 0;
}
"""


def test_the_gpus_are_read_from_nvml_but_for_those_that_it_forbids(monkeypatch, tmp_path):
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "nvml.so"], input=NVML, text=True, check=True
    )
    library = ctypes.CDLL(tmp_path / "nvml.so")
    monkeypatch.setattr(ctypes, "CDLL", {"libnvidia-ml.so.1": library}.get)
    assert gpus.capabilities() == (86, 89, 120)


@pytest.mark.gpu
def test_nvml_names_the_gpu_that_torch_sees():
    import torch

    major, minor = torch.cuda.get_device_capability()
    assert 10 * major + minor in gpus.capabilities()
