"""gcnrt doctor."""

import json
from types import SimpleNamespace

import pytest
import torch

import gcnrt
from gcnrt import _native


@pytest.fixture
def broken_build(monkeypatch):
    def refuse(name):
        raise _native.BuildError("There is no C++ compiler. Install g++.")

    monkeypatch.delitem(vars(_native), "C", raising=False)
    monkeypatch.setattr(_native, "__getattr__", refuse)


def test_it_reports_versions_the_build_and_the_devices(cli):
    findings = cli("doctor", "--json").json
    assert findings["ok"]
    assert findings["versions"]["torch"] == torch.__version__
    assert findings["build"]["library"] == _native.C.__file__
    assert findings["build"]["cpu_isa"] in ("baseline", "avx2", "avx512")
    assert len(findings["gpus"]) == torch.cuda.device_count()


def test_the_text_names_the_cpu_kernels(cli):
    assert _native.C.cpu_isa() in cli("doctor").stdout


@pytest.mark.gpu
def test_it_names_the_gpu(cli):
    assert torch.cuda.get_device_name(0) in cli("doctor").stdout


def test_a_broken_build_is_reported_with_status_1(cli, broken_build):
    text, as_json = cli("doctor"), cli("doctor", "--json")
    assert text.status == as_json.status == 1
    assert "Install g++." in text.stdout
    assert json.loads(as_json.stdout)["build"]["error"] == "There is no C++ compiler. Install g++."


def test_other_commands_give_a_broken_builds_remedy_without_a_traceback(cli, broken_build):
    outcome = cli("train")
    assert (outcome.status, outcome.stderr) == (1, "gcnrt: There is no C++ compiler. Install g++.\n")


def test_a_broken_build_is_not_taken_for_the_users_mistake(cli, broken_build, monkeypatch):
    monkeypatch.setattr(gcnrt, "Graph", lambda *arguments: _native.C)
    assert cli("analyze").status == 1


def test_a_pyg_that_fails_to_import_is_noted(cli, broken_pyg):
    assert any(broken_pyg in note for note in cli("doctor", "--json").json["notes"])


def pretend_gpu(monkeypatch, capability, loads):
    gpu = SimpleNamespace(name="A GPU", major=capability[0], minor=capability[1], total_memory=2**34)
    answers = {
        "is_available": True,
        "device_count": 1,
        "get_device_capability": capability,
        "get_device_properties": gpu,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(_native.C, "with_cuda", True)
    monkeypatch.setattr(_native.C, "has_image", lambda _: loads)


@pytest.mark.parametrize(
    ("capability", "newest", "is_noted"), [((7, 5), 90, True), ((9, 0), 75, True), ((8, 6), 90, False)]
)
def test_a_gpu_without_the_kernels_for_tensor_cores_is_noted(cli, monkeypatch, capability, newest, is_noted):
    pretend_gpu(monkeypatch, capability, True)
    monkeypatch.setattr(_native.C, "running_capability", lambda own: min(own, newest))
    findings = cli("doctor", "--json").json
    assert findings["ok"] and any("cuBLAS for GEMMs" in note for note in findings["notes"]) == is_noted


@pytest.mark.parametrize(
    ("capability", "loads", "is_ok"), [((12, 0), False, False), ((7, 0), False, True), ((9, 0), True, True)]
)
def test_a_supported_gpu_that_refuses_the_kernels_is_a_failure(cli, monkeypatch, capability, loads, is_ok):
    pretend_gpu(monkeypatch, capability, loads)
    result = cli("doctor", "--json")
    findings = json.loads(result.stdout)
    assert (findings["ok"], result.status) == (is_ok, int(not is_ok))
    assert any("GCNRT_CUDA_ARCHS=120" in note for note in findings["notes"]) != is_ok
