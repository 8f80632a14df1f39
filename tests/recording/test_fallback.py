"""A step that cannot be captured gets one warning, with its line and a remedy, and loses nothing."""

import random
import subprocess
import sys
from functools import partial
from types import FunctionType

import pytest
import torch
from recording.twins import Twins, assert_close, sgd

import gcnrt
from gcnrt.recording import CaptureWarning


def only_warning(run, calls=6):
    with pytest.warns(CaptureWarning) as caught:
        for _ in range(calls):
            run()
    (warning,) = [each for each in caught if each.category is CaptureWarning]
    assert warning.filename.startswith(__file__.rpartition("/")[0])
    return str(warning.message)


def reads_a_float(script):
    return lambda: float(script.train().detach())


def branches(script):
    def step():
        loss = script.train()
        if loss > 0:
            return loss

    return step


def schedules(script):
    scheduler = torch.optim.lr_scheduler.StepLR(script.optimizer, 4)

    def step():
        script.train()
        scheduler.step()

    return step


def decays_by_hand(script):
    def step():
        script.train()
        script.optimizer.param_groups[0]["lr"] *= 0.9

    return step


def carries_a_tensor(script):
    total = torch.zeros((), device=script.x.device)

    def step():
        nonlocal total
        total = total + script.train().detach()
        return total

    return step


def draws_on_the_host(script):
    return lambda: (random.random(), script.train())[1]


@pytest.mark.parametrize(
    ("make_step", "words"),
    [
        (reads_a_float, ["`return lambda: float(script.train().detach())`", "outside the step"]),
        (branches, ["`if loss > 0:`"]),
        (schedules, ["`scheduler.step()`", "outside the step"]),
        (decays_by_hand, ["*= 0.9`", "changes `lr`"]),
        (carries_a_tensor, ["`total = total +", "in place"]),
        (draws_on_the_host, ["`return lambda: (random.random()", "uses `random`"]),
    ],
)
def test_the_warning_names_the_line_and_the_remedy(device, make_step, words):
    twins = Twins(device, make_step, partial(torch.optim.Adam, lr=0.01))
    message = only_warning(twins)
    assert [each for each in words if each not in message] == []
    assert twins.captured.recordings == 0
    assert all(state["step"].is_cpu for state in twins.ours.optimizer.state.values())


def test_an_optimiser_that_counts_in_python_runs_plainly(device):
    class Counting(torch.optim.Optimizer):
        @torch.no_grad()
        def step(self):
            for parameter in self.param_groups[0]["params"]:
                count = self.state[parameter]["count"] = self.state[parameter].get("count", 0) + 1
                parameter.sub_(parameter.grad / count)

    assert "changes `count`" in only_warning(Twins(device, make_optimizer=lambda each: Counting(each, {})))


def test_a_forward_pass_alone_keeps_its_autograd_graph(device):
    twins = Twins(device, lambda script: script.loss)

    def run():
        twins.ours.descend(twins.captured()), twins.plain.descend(twins.reference())

    assert "no_grad" in only_warning(run)
    assert_close(twins.ours.model.state_dict(), twins.plain.model.state_dict())


def test_a_wait_on_the_first_call_alone_is_no_reason_to_fall_back(device):
    def make_step(script):
        def step():
            if not hasattr(script, "classes"):
                script.classes = int(script.y.max()) + 1
            return script.train() / script.classes

        return step

    twins = Twins(device, make_step)
    twins.run(5)
    assert twins.captured.replays == 3


def test_a_failed_recording_is_undone_and_run_plainly(device):
    def make_step(script):
        script.failures = []

        def step():
            loss = script.train()
            if script is twins.ours and gcnrt.recording.step.backend.is_recording():
                script.failures.append(None)
                loss.item()
            return loss

        return step

    twins = None
    twins = Twins(device, make_step)
    assert "loss.item()" in only_warning(twins)
    assert twins.ours.failures == []


@pytest.mark.parametrize("failing_call", [1, 2, 3])
def test_an_error_of_the_step_reaches_the_caller(device, failing_call):
    x, fail = torch.zeros((), device=device), set()

    @gcnrt.capture
    def step():
        if fail:
            raise KeyError("the user's")
        return x.add_(1)

    for _ in range(failing_call - 1):
        step()
    fail.add(True)
    with pytest.raises(KeyError, match="the user's"):
        step()
    fail.clear()
    assert [step().item() for _ in range(4)] == list(range(failing_call, failing_call + 4)) and step.replays > 0


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("extra", "words"),
    [
        (lambda script: script.y.unique(), "unique"),
        (lambda script: script.y.cpu(), "cpu"),
        (lambda script: torch.tensor([1.0], device="cuda"), "torch.tensor"),
        (lambda script: torch.ones(3).to("cuda", non_blocking=True), "from the CPU"),
        (lambda script: torch.cuda.synchronize(), "synchronize"),
    ],
)
def test_other_waits_and_copies_are_found_while_warming_up(extra, words):
    message = only_warning(Twins("cuda", lambda script: lambda: (extra(script), script.train())[1], sgd))
    assert words in message and "could not be recorded" not in message


@pytest.mark.gpu
def test_an_optimiser_that_counts_on_the_cpu_runs_plainly():
    assert "capturable" in only_warning(Twins("cuda", make_optimizer=torch.optim.Adagrad))


BROKEN_OFF = """
import warnings, torch, gcnrt
x = torch.zeros(8, device="cuda")

def step():
    x.add_(torch.rand_like(x).ceil())
    torch.cuda.current_stream().query()

broken, sound = gcnrt.capture(step), gcnrt.capture(lambda: torch.rand(8, device="cuda"))
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for _ in range(5):
        broken()
assert sum("gcnrt.capture" in str(each.message) for each in caught) == 1, caught
assert x.tolist() == [5] * 8
assert len({sound()[0].item() for _ in range(5)}) == 5 and sound.replays == 3
large = torch.empty(1 << 28, device="cuda")
del large
torch.cuda.empty_cache()
assert torch.cuda.memory_reserved() < 1 << 29
"""


@pytest.mark.gpu
def test_the_generator_and_allocator_survive_a_capture_that_cuda_breaks_off():
    result = subprocess.run([sys.executable, "-c", BROKEN_OFF], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr


def test_a_step_that_skips_its_recording_for_lack_of_memory_is_not_replayed(device):
    def make_step(script):
        def step():
            try:
                return script.train()
            except torch.OutOfMemoryError:
                return None

        return step

    def refuse_to_record(*args, **kwargs):
        if gcnrt.recording.step.backend.is_recording():
            raise torch.OutOfMemoryError
        return cross_entropy(*args, **kwargs)

    cross_entropy, twins = torch.nn.functional.cross_entropy, Twins(device, make_step)
    with pytest.MonkeyPatch.context() as patch:  # As torch's own code, which is not followed.
        patch.setattr(torch.nn.functional, "cross_entropy", as_torch(refuse_to_record))
        assert "OutOfMemoryError" in only_warning(twins)


def as_torch(function):
    scope = {"__name__": "torch.stand_in", "gcnrt": gcnrt, "torch": torch}
    return FunctionType(function.__code__, scope, closure=function.__closure__)


def test_a_copy_to_the_cpu_that_does_not_wait_is_not_replayed(device, monkeypatch):
    if device == "cpu":
        monkeypatch.setattr(gcnrt.recording.step.backend, "holds", as_torch(lambda each: each.dtype != torch.float64))
    x = torch.ones(3, device=device)
    step = gcnrt.capture(lambda: (2 * x).to("cpu", torch.float64, non_blocking=True))
    assert "reads a value back" in only_warning(step)


def test_an_argument_that_holds_itself_runs_plainly(device):
    config = {"gain": 2.0}
    config["model"] = {"parent": config}
    twins = Twins(device, lambda script: lambda config: script.descend(script.loss() * config["gain"]))
    assert "more Python values" in only_warning(lambda: twins(config))
