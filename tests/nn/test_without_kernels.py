"""On a device for which there are no kernels, a model runs as it does in PyG."""

import pickle

import pytest
import torch
from nn.layer_cases import GCN, WIDTH, results
from nn.whole_models import MODELS, inputs, models
from torch.testing import assert_close

import gcnrt
from gcnrt import devices
from gcnrt._native import C


@pytest.fixture
def forgetful(monkeypatch):
    monkeypatch.setattr(devices, "_known", {torch.device("cpu"): True})


@pytest.fixture
def old_device(device, monkeypatch, forgetful):
    """A V100, or a CPU that is passed off as one."""
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device=None: (7, 0))
    if device == "cpu":
        devices._known[torch.device("cpu")] = False
    return device


def assert_runs_nothing_of_ours(run):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        result = run()
    assert [event.name for event in profile.events() if "gcnrt" in event.name] == []
    return result


def in_float64(model, x, edge_index):
    x = x.double().requires_grad_()
    return results(model.double(), lambda model: model(x, edge_index), x)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_runs_pygs_code_and_report_says_so(old_device, name):
    (ours, theirs), given = models(name, old_device), inputs(9, old_device)
    assert_close(assert_runs_nothing_of_ours(lambda: in_float64(ours, *given)), in_float64(theirs, *given))
    why = "on cpu" if old_device == "cpu" else "compute capability is 7.0"
    assert all(row.falls_back and why in row.reason for row in gcnrt.report(ours))


def test_report_says_so_before_the_first_call_and_under_torch_compile(old_device):
    (ours, theirs), given = models("SAGEConv", old_device), inputs(9, old_device)
    assert gcnrt.report(ours)[0].falls_back
    torch.compiler.reset()
    assert_close(torch.compile(ours, backend="eager", fullgraph=True)(*given), theirs(*given))


def test_a_graph_still_carries_edges_to_a_layer(old_device):
    (x, edges), (ours, theirs) = inputs(9, old_device), GCN.pair(old_device, torch.float32)
    y = assert_runs_nothing_of_ours(lambda: ours(x, pickle.loads(pickle.dumps(gcnrt.Graph(edges, 9)))))
    assert_close(y, theirs(x, edges))


def test_linear_is_torchs(old_device):
    x, weight = inputs(9, old_device)[0], torch.randn(4, WIDTH, device=old_device)
    assert_close(assert_runs_nothing_of_ours(lambda: gcnrt.linear(x, weight)), x @ weight.t())
    assert gcnrt.explain_linear(x, weight).kernel == "torch"


@pytest.mark.parametrize(
    ("with_cuda", "capability", "has_image", "why"),
    [(False, (9, 0), True, "built without"), (True, (7, 0), True, "is 7.0"), (True, (7, 5), False, "can load no")],
)
def test_each_cause_is_found_and_named(monkeypatch, forgetful, with_cuda, capability, has_image, why):
    monkeypatch.setattr(C, "with_cuda", with_cuda)
    monkeypatch.setattr(C, "has_image", lambda index: has_image)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert not devices.has_kernels(torch.device("cuda", 0))
    assert why in devices.why_no_kernels(torch.device("cuda", 0))


def test_the_device_of_the_tests_has_kernels_and_meta_has_none(device, forgetful):
    assert devices.has_kernels(torch.device(device)) and not devices.has_kernels(torch.device("meta"))
