"""Whatever changes between calls either reaches the replay or records again."""

import copy
import gc
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from cuda_stand_in import Pretend
from recording.twins import Script, Twins, assert_close, random_edges

import gcnrt
from gcnrt.recording import CaptureWarning

ADAM = partial(torch.optim.Adam, lr=0.01)
factor = 1.0


def swap_storage(script):
    script.model.last.bias.data = script.model.last.bias.data + 1


CHANGES = {
    "learning rate": lambda script: script.optimizer.param_groups[0].update(lr=0.05),
    "betas": lambda script: script.optimizer.param_groups[0].update(betas=(0.5, 0.9)),
    "training flag": lambda script: script.model.eval(),
    "module attribute": lambda script: setattr(script.model, "gain", 2.0),
    "frozen parameter": lambda script: script.model.first.requires_grad_(False),
    "rebound features": lambda script: setattr(script, "x", script.x * 2),
    "rebound edges": lambda script: setattr(script, "edge_index", script.edge_index.flip(0)),
    "edges in place": lambda script: script.edge_index[0].clamp_(max=9),
    "parameter's storage": swap_storage,
    "loaded optimiser": lambda script: script.optimizer.load_state_dict(copy.deepcopy(script.optimizer.state_dict())),
    "new optimiser": lambda script: setattr(script, "optimizer", ADAM(script.model.parameters())),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_records_again(device, change):
    twins = Twins(device, make_optimizer=ADAM)
    twins.run(4)
    for script in twins.both:
        CHANGES[change](script)
    twins.run(5)
    assert twins.captured.recordings == 2


def test_values_written_in_place_need_no_new_recording(device):
    twins = Twins(device)
    for _ in range(6):
        twins()
        for script in twins.both:
            script.x.mul_(0.9)
            script.model.load_state_dict({name: value / 2 for name, value in script.model.state_dict().items()})
    assert twins.captured.recordings == 1


def test_switching_a_flag_back_and_forth_keeps_both_recordings(device):
    twins = Twins(device)
    for call in range(12):
        for script in twins.both:
            script.model.train(call % 2 == 0)
        twins()
    assert (twins.captured.recordings, twins.captured.replays) == (2, 9)


def test_rebound_closure_and_global_variables_are_seen(device, monkeypatch):
    x = kept = torch.ones(3, device=device)
    step = gcnrt.capture(lambda: x * factor)
    assert [step().sum().item() for _ in range(4)] == [3] * 4
    x = kept * 2
    assert [step().sum().item() for _ in range(4)] == [6] * 4
    monkeypatch.setitem(globals(), "factor", 5.0)
    assert [step().sum().item() for _ in range(4)] == [30] * 4
    assert step.recordings == 3


def test_a_replaced_tensor_is_seen_where_no_variable_leads_to_it(device):
    hidden = {torch.ones(3, device=device)}
    step = gcnrt.capture(lambda: next(iter(hidden)) + 1)
    for value in (2, 3):
        assert [step().tolist() for _ in range(4)] == [[value] * 3] * 4
        hidden.add(hidden.pop() + 1)
    assert step.recordings == 2


def test_edges_overwritten_before_each_call_are_built_by_each_replay(device):
    twins = Twins(device)
    for _ in range(7):
        edges = random_edges(device)
        for script in twins.both:
            script.edge_index.copy_(edges)
        twins()
    assert twins.captured.recordings == 1
    assert_close(twins.ours.loss(), twins.plain.loss())  # Nothing that the recording built was left in a cache.


def test_edges_made_in_the_step_are_built_by_each_replay(device):
    def make_step(script):
        def step():
            script.edge_index.copy_(script.edge_index.roll(1, 1) * 7 % 37)
            return script.descend(F.cross_entropy(script.model(script.x, script.edge_index.flip(0)), script.y))

        return step

    twins = Twins(device, make_step)
    twins.run(6)
    assert twins.captured.replays == 4


@pytest.mark.parametrize("period", [1, 3])
def test_a_rate_that_keeps_changing_ends_in_one_warning(device, period):
    twins = Twins(device, make_optimizer=ADAM, max_recordings=2)
    schedulers = [torch.optim.lr_scheduler.StepLR(script.optimizer, period, 0.9) for script in twins.both]
    with pytest.warns(CaptureWarning, match="max_recordings=2.*`lr`") as caught:
        for _ in range(12):
            twins()
            for scheduler in schedulers:
                scheduler.step()
    assert sum(each.category is CaptureWarning for each in caught) == 1 and twins.captured.recordings <= 2


def test_a_rate_in_a_tensor_changes_without_a_new_recording(device):
    twins = Twins(device, make_optimizer=lambda each: ADAM(each, lr=torch.tensor(0.01, device=device), fused=True))
    schedulers = [torch.optim.lr_scheduler.ExponentialLR(script.optimizer, 0.7) for script in twins.both]
    for _ in range(7):
        twins()
        for scheduler in schedulers:
            scheduler.step()
    assert (twins.captured.recordings, twins.captured.replays) == (1, 5)


def test_a_graph_that_the_extension_builds_while_recording_is_not_taken_for_an_input(monkeypatch):
    """The stand-in's tape keeps the layers off their eager path, on which the extension makes tensors unseen."""

    def record(device, run):
        with monkeypatch.context() as patch:
            patch.setattr(backend, "recording", True)
            return lambda: None, run()

    backend = Pretend()
    monkeypatch.setattr(backend, "record", record)
    monkeypatch.setattr(gcnrt.recording.step, "backend", backend)
    for weighted in (False, True):
        script = Script(gcnrt.nn, "cpu", partial(torch.optim.SGD, lr=0.1))
        step = gcnrt.capture(lambda *edges, script=script: script.descend(script.model(script.x, *edges).mean()))
        for _ in range(7):
            step(random_edges("cpu"), torch.rand(160) if weighted else None)
            gc.collect(0)
        assert (step.recordings, step.replays) == (1, 5)
