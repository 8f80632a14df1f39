"""When `gcnrt run` compiles, and what it says. The clock is a counter, and Inductor is left out."""

import copy
import json
import pickle

import pytest
import torch
import torch_geometric as pyg
from torch.utils.checkpoint import checkpoint

import gcnrt
from gcnrt.dropin.run import Session, watching
from gcnrt.dropin.run.amortisation import MOST_TRACING_STEPS, STEPS_COMPARED, Amortisation, compiling_seconds
from gcnrt.nn import compiling

STEP_SECONDS = compiling_seconds(4) / 5.5  # A Net has four modules.


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = pyg.nn.GCNConv(4, 2)

    def forward(self, x, edge_index):
        return self.conv(x, edge_index).square().sum()


class Script:
    def __init__(self, graph):
        self.graph, self.now, self.model, self.session = graph, 0.0, Net(), None

    def start(self, compiles=None, profile=None):
        self.session = Session(compiles, profile)

    def train(self, steps, **keywords):
        """Whether each step was compiled."""
        found = []
        for _ in range(steps):
            (loss := self.model(*self.graph)).backward(**keywords)
            found.append(gcnrt.report(self.model)[0].kernel == "compiled")
            self.loss, self.now = loss.detach(), self.now + STEP_SECONDS
        return found

    def end(self):
        session, self.session = self.session, None
        return "\n".join(session.end()) if session else ""


@pytest.fixture
def script(installed, graph, monkeypatch):
    script = Script(graph)
    monkeypatch.setattr(watching, "perf_counter", lambda: script.now)
    monkeypatch.setattr(compiling, "Backend", lambda backend=compiling.Backend: backend(uses_inductor=False))
    yield script
    script.end()


def test_a_model_is_compiled_once_it_has_trained_for_as_long_as_that_takes(script):
    script.start()
    assert script.train(7) == [False] * 7
    expected = script.loss
    assert script.train(2) == [True] * 2
    torch.testing.assert_close(script.loss, expected)
    assert pickle.loads(pickle.dumps(script.model)).state_dict().keys() == copy.copy(script.model).state_dict().keys()
    traces = gcnrt.nn.reporting.log_of(script.model).traces
    with torch.no_grad():  # Inference has not paid for its own compilation.
        torch.testing.assert_close(script.model.eval()(*script.graph), expected)
    assert gcnrt.nn.reporting.log_of(script.model).traces == traces
    script.model = None
    assert script.end().startswith("sped up GCNConv\ncompiled Net after 18 s. Is compiled as 1 graph, with no breaks.")


def test_compile_does_so_at_once(script):
    script.start(compiles=True)
    assert script.train(1) == [True]


@pytest.mark.parametrize(
    ("compiles", "steps", "keywords", "reason"),
    [
        (None, 3, {}, "it trained for less than the 17 s that this takes"),
        (False, 9, {}, "--no-compile was given"),
        (None, 9, {"retain_graph": True}, "the script keeps autograd's graph"),
    ],
)
def test_the_summary_says_why_it_did_not_compile(script, compiles, steps, keywords, reason):
    script.start(compiles)
    assert not any(script.train(steps, **keywords))
    assert f"did not compile Net, because {reason}" in script.end()


def test_the_clock_decides_nothing_in_a_deterministic_run(script, monkeypatch):
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: True)
    script.start()
    assert not any(script.train(9)) and "repeatable" in script.end()


def test_the_summary_names_a_layer_that_ran_pygs_code(script):
    script.start()
    script.model.conv.register_message_forward_hook(lambda *_: None)
    script.train(1)
    assert "not sped up: GCNConv. Runs PyG's code, because it has a hook on message." in script.end()


def test_a_scripted_model_is_left_to_torchscript(script):
    script.start(compiles=True)
    script.model = torch.jit.script(script.model)
    script.model(*script.graph).backward()
    script.model(*script.graph).backward()
    assert "because the script compiles it itself" in script.end()


@pytest.mark.parametrize(("steps", "recorded"), [(2, 2), (20, 10)])
def test_a_profile_holds_the_steps_after_the_first_if_there_are_any(script, tmp_path, steps, recorded):
    script.start(False, str(path := tmp_path / "profile.json"))
    script.train(steps)
    script.graph = None  # Its kernels need not be timed.
    assert script.end().endswith(f"wrote {path}")
    assert json.loads(path.read_text())["profile"]["steps"] == recorded


def test_a_range_around_the_model_ends_with_the_recording(script, tmp_path):
    script.start(False, str(path := tmp_path / "profile.trace.json"))
    for _ in range(14):
        with torch.profiler.record_function("as DDP has"):
            script.train(1)
    script.end()
    events = json.loads(path.read_text())["traceEvents"]
    *_, last = ranges = [each for each in events if each.get("name") == "as DDP has"]
    assert len(ranges) == 10 and last["args"].get("finished", True)


def amortised(*seconds):
    amortisation = Amortisation(cost=20.0)
    for each in seconds:
        amortisation.note_plain(each)
    return amortisation


def test_neither_the_first_step_nor_a_pause_counts():
    assert amortised(*[1.0] * 21).pays() and not amortised(*[1.0] * 20).pays()
    assert not amortised(100.0, 0.1, 0.1, 0.1, 3600.0, 0.1).pays()


@pytest.mark.parametrize(
    ("steps", "seconds", "has_traced", "stays"),
    [(STEPS_COMPARED, 1.05, False, True), (STEPS_COMPARED, 1.5, False, False), (MOST_TRACING_STEPS, 30.0, True, False)],
)
def test_compiling_is_undone_if_it_loses(steps, seconds, has_traced, stays):
    amortisation = amortised(*[1.0] * 21)
    for _ in range(steps):
        amortisation.note_compiled(seconds, has_traced)
    assert amortisation.pays() == stays


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_checkpointed_model_is_not_compiled_in_the_midst_of_a_run(script, use_reentrant):
    script.start()
    for _ in range(9):
        checkpoint(
            script.model, script.graph[0].requires_grad_(), script.graph[1], use_reentrant=use_reentrant
        ).backward()
        script.now += STEP_SECONDS
    assert gcnrt.report(script.model)[0].kernel != "compiled" and "it is checkpointed" in script.end()


@pytest.mark.parametrize("watch", [lambda loss: loss.retain_grad(), lambda loss: loss.register_hook(print)])
def test_a_script_that_watches_the_gradient_of_a_result_is_not_compiled(script, watch):
    script.start()
    watch(script.model(*script.graph))
    assert script.train(9) == [False] * 9
