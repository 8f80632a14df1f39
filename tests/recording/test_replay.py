"""Every call of a captured step is one step."""

import copy
import gc
import warnings
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from recording.twins import Script, Twins, assert_close, pyg, sgd
from torch_features.cases import CASES, batch, models, outcome

import gcnrt

OPTIMIZERS = {
    "Adam": partial(torch.optim.Adam, lr=0.01, weight_decay=5e-4),
    "AdamW foreach": partial(torch.optim.AdamW, lr=0.01, foreach=True),
    "Adam fused": partial(torch.optim.Adam, lr=0.01, fused=True),
    "Adam capturable": partial(torch.optim.Adam, lr=0.01, fused=True, capturable=True),
    "RMSprop": partial(torch.optim.RMSprop, lr=0.001),
    "NAdam": partial(torch.optim.NAdam, lr=0.01),
}


def test_the_third_call_records_and_each_is_one_step(device):
    twins = Twins(device)
    twins.run(8)
    assert (twins.captured.recordings, twins.captured.replays) == (1, 6)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_ordinary_optimisers_count_their_steps_and_keep_their_options(device, name):
    twins = Twins(device, make_optimizer=OPTIMIZERS[name])
    twins.run(7)
    saved, expected = (script.optimizer.state_dict() for script in (twins.ours, twins.plain))
    assert twins.captured.replays == 5
    assert [int(state["step"]) for state in saved["state"].values()] == [7] * 4
    assert saved["param_groups"] == expected["param_groups"]


def test_plain_steps_may_come_before_and_between_replays(device):
    twins = Twins(device, make_optimizer=OPTIMIZERS["Adam"])
    for _ in range(3):
        losses = [script.train() for script in twins.both]  # Held, with their autograd graphs.
        twins.run(3)
    assert_close(*losses)
    assert twins.captured.recordings == 1


def test_results_are_detached_and_never_overwritten(device):
    twins = Twins(device, lambda script: lambda: {"loss": script.train(), "more": (script.loss().detach(), 7)})
    results = [(result := twins(), result["loss"].item()) for _ in range(6)]
    assert [result["loss"].item() for result, _ in results] == [value for _, value in results]
    assert not any(result["loss"].requires_grad for result, _ in results)


@pytest.mark.parametrize("to_none", [True, False])
@pytest.mark.parametrize("where", ["first", "last", "outside", "every other call"])
def test_gradients_are_right_wherever_they_are_cleared(device, where, to_none):
    def make_step(script):
        def step():
            if where == "first":
                script.optimizer.zero_grad(to_none)
            script.loss().backward()
            script.optimizer.step()
            if where == "last":
                script.optimizer.zero_grad(to_none)

        return step

    twins = Twins(device, make_step)
    for call in range(10):
        if where == "outside" or (where == "every other call" and call % 2):
            for script in twins.both:
                script.optimizer.zero_grad(to_none)
        twins()
        assert_close(*([each.grad for each in script.model.parameters()] for script in twins.both))
    assert twins.captured.replays >= 5


def test_the_optimiser_and_clipping_may_stay_outside(device):
    twins = Twins(device, lambda script: lambda: script.loss().backward())
    for _ in range(6):
        twins()
        for script in twins.both:
            torch.nn.utils.clip_grad_norm_(script.model.parameters(), 0.1)
            script.optimizer.step()
            script.optimizer.zero_grad()
    assert twins.captured.replays == 4


def test_dropout_is_fresh_on_each_replay(device):
    x = torch.ones(1000, device=device)
    step = gcnrt.capture(lambda: F.dropout(x, 0.5))
    results = {tuple(step().tolist()) for _ in range(6)}
    assert (len(results), step.replays) == (6, 4)


def test_batch_norm_counts_each_call_once(device):
    norm, x = torch.nn.BatchNorm1d(4).to(device), torch.randn(9, 4, device=device)
    reference, step = copy.deepcopy(norm), gcnrt.capture(lambda: norm(x).sum().backward())
    for _ in range(6):
        step(), reference(x)
    assert_close(norm.state_dict(), reference.state_dict())
    assert step.replays == 4


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_captured_evaluation_follows_captured_training(device, mode):
    def make_evaluation(script):
        @mode()
        def evaluate():
            script.model.eval()
            return script.model(script.x, script.edge_index)

        return evaluate

    twins = Twins(device, lambda script: lambda: (script.model.train(), script.train())[1])
    evaluate, reference = gcnrt.capture(make_evaluation(twins.ours)), make_evaluation(twins.plain)
    for _ in range(6):
        twins()
        assert twins.ours.model.training
        assert_close(evaluate(), reference())
        assert not twins.ours.model.training
    assert (twins.captured.replays, evaluate.replays) == (4, 4)


def test_a_replay_that_changes_weights_leaves_no_stale_graph_outside(device):
    script = Script(gcnrt.nn, device, sgd)
    weight, reference = torch.ones(160, device=device), Script(pyg, device, sgd)
    step = gcnrt.capture(lambda: weight.add_(1))
    for _ in range(6):
        step()
        assert_close(*(each.model(each.x, each.edge_index, weight) for each in (script, reference)))
    assert step.replays == 4


def test_a_compiled_model_can_be_captured(device):
    twins = Twins(device)
    twins.ours.model.compile(backend="aot_eager")
    twins.run(7)
    assert twins.captured.replays == 5


def test_a_method_can_be_decorated_and_captured_steps_can_nest(device):
    class Counter:
        def __init__(self):
            self.total = torch.zeros((), device=device)

        @gcnrt.capture
        def add(self):
            self.total += 1

    first, second = Counter(), Counter()
    twice = gcnrt.capture(lambda: (second.add(), second.add()))
    for _ in range(5):
        first.add(), twice()
    assert (first.total.item(), second.total.item(), twice.replays) == (5, 10, 3)


def test_on_the_cpu_a_step_runs_plainly_and_silently():
    script = Script(gcnrt.nn, "cpu", sgd)
    reference, step = Script(pyg, "cpu", sgd), gcnrt.capture(lambda: script.train().item())
    with warnings.catch_warnings():
        warnings.simplefilter("error", gcnrt.recording.CaptureWarning)
        assert [step() for _ in range(5)] == pytest.approx([reference.train().item() for _ in range(5)], rel=1e-5)
    assert step.recordings == 0


def test_bad_arguments_to_capture_are_explained():
    with pytest.raises(TypeError, match="without a call"):
        gcnrt.capture(torch.zeros(()))
    with pytest.raises(ValueError, match="at least 1"):
        gcnrt.capture(print, max_recordings=0)


@pytest.mark.gpu
def test_a_recording_outlives_other_recordings_and_emptied_caches():
    twins, other = Twins("cuda"), Twins("cuda")
    other.run(4), twins.run(4)
    del other
    gc.collect()
    torch.cuda.empty_cache()
    filler = [torch.full((1 << size,), float("nan"), device="cuda") for size in range(4, 24) for _ in range(4)]
    twins.run(3)
    assert twins.captured.recordings == 1 and all(each.isnan().all() for each in filler)


@pytest.mark.gpu
def test_autocast_with_a_gradient_scaler_is_captured():
    script, scaler = Script(gcnrt.nn, "cuda", OPTIMIZERS["Adam fused"]), torch.amp.GradScaler(init_scale=64.0)

    @gcnrt.capture
    def step():
        script.optimizer.zero_grad()
        with torch.autocast("cuda"):
            loss = script.loss()
        scaler.scale(loss).backward()
        scaler.step(script.optimizer)
        scaler.update()
        return loss

    reference = Script(pyg, "cuda", OPTIMIZERS["Adam fused"])
    assert [step().item() for _ in range(8)] == pytest.approx([reference.train().item() for _ in range(8)], rel=1e-2)
    assert step.replays == 6


@pytest.mark.parametrize("case", CASES)
def test_every_layer_and_reduction_is_captured(device, case):
    (ours, theirs), (_, edges, weight) = models(case, device), batch(device)
    step = gcnrt.capture(lambda x: outcome(ours, x, edges, weight, learn_weight=True))
    for _ in range(5):
        x = batch(device)[0]
        assert_close(step(x), outcome(theirs, x, edges, weight, learn_weight=True))
    assert step.replays == 3


def test_a_step_that_reads_no_tensor_is_recorded(device):
    torch.empty(1, device=device)  # A call made before CUDA has started is not watched.
    step = gcnrt.capture(lambda: torch.rand(8, device=device))
    assert len({tuple(step().tolist()) for _ in range(5)}) == 5 and step.replays == 3


def test_without_kernels_a_step_runs_plainly_and_silently(device, monkeypatch):
    monkeypatch.setattr(gcnrt.recording.step, "has_kernels", lambda device: False)
    twins = Twins(device)
    twins.run(4)
    assert twins.captured.recordings == 0


def test_a_copy_of_what_holds_a_step_trains_itself(device):
    twins = Twins(device)
    twins.ours.step = twins.captured
    twins.run(4)
    plain, ours = copy.deepcopy(twins.both)
    for _ in range(4):
        assert_close(ours.step(), plain.train())
    twins.run(1)
    assert ours.step.replays == 2
