"""A step is replayed only while its Python repeats. Otherwise it runs plainly, and a warning names the line."""

import copy
import itertools
import types
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from recording.twins import CLASSES, NODES, Twins, assert_close

import gcnrt
from gcnrt.profiling.ranges import Marker
from gcnrt.recording import CaptureWarning


def counts(script):
    script.calls = 0

    def step():
        script.calls += 1  # here
        return script.descend(script.loss() * min(1.0, script.calls / 6))

    return step


def takes_the_next_batch(script):
    stream = itertools.cycle([script.x * factor for factor in range(1, 6)])

    def step():
        x = next(stream)  # here
        return script.descend(F.cross_entropy(script.model(x, script.edge_index), script.y))

    return step


def logs(script):
    log = []

    def step():
        log.append(script.train().detach())  # here
        return torch.stack(log)

    return step


def draws(script):
    generator = np.random.default_rng(0)
    return lambda: script.descend(script.loss() * float(generator.beta(2, 2)))  # here


def seeds(script):
    def step():
        torch.manual_seed(3)  # here
        return script.descend(script.loss() * torch.rand((), device=script.x.device))

    return step


def averages_through_data(script):
    teacher = copy.deepcopy(script.model).requires_grad_(False)

    def step():
        for slow, fast in zip(teacher.parameters(), script.model.parameters(), strict=True):
            slow.data = slow.data * 0.5 + fast.data * 0.5  # here
        return script.train(), teacher.last.bias.clone()

    return step


def carries_a_state(script):
    script.state = torch.zeros(NODES, CLASSES, device=script.x.device)

    def step():
        out = script.model(script.x, script.edge_index) + 0.9 * script.state
        script.state = out.detach()  # here
        return script.descend(F.cross_entropy(out, script.y))

    return step


def counts_in_a_backward_pass(script):
    passes = []

    def scale(gradient):
        passes.append(None)  # here
        return gradient / len(passes)

    script.model.last.bias.register_hook(scale)
    return script.train


def freezes_in_turn(script):
    def step():
        bias = script.model.last.bias
        bias.requires_grad = not bias.requires_grad  # here
        return script.train()

    return step


@pytest.mark.parametrize(
    "make_step",
    [
        counts,
        takes_the_next_batch,
        logs,
        draws,
        seeds,
        averages_through_data,
        carries_a_state,
        counts_in_a_backward_pass,
        freezes_in_turn,
    ],
)
def test_a_step_whose_python_matters_runs_plainly(device, make_step):
    twins = Twins(device, make_step)
    with pytest.warns(CaptureWarning, match="# here") as caught:
        twins.run(9)
    assert sum(each.category is CaptureWarning for each in caught) == 1 and twins.captured.recordings == 0


def test_a_step_prints_on_every_call(device, capsys):
    x = torch.ones(1, device=device)
    step = gcnrt.capture(lambda: print("a step") or x + 1)
    with pytest.warns(CaptureWarning, match="uses `print`"):
        for _ in range(6):
            step()
    assert capsys.readouterr().out == "a step\n" * 6


def test_a_tensor_that_the_step_keeps_is_not_overwritten(device):
    x, holder, kept = torch.zeros(1, device=device), types.SimpleNamespace(), []
    step = gcnrt.capture(lambda: setattr(holder, "latest", x.add_(1) * 1))
    with pytest.warns(CaptureWarning, match="changes `latest`"):
        for _ in range(6):
            step(), kept.append(holder.latest)
    assert torch.cat(kept).tolist() == [1, 2, 3, 4, 5, 6]


def test_a_change_to_an_argument_reaches_the_caller(device):
    step = gcnrt.capture(lambda batch: batch.update(out=batch["x"] * 2))
    batches = [{"x": torch.full((1,), value, device=device)} for value in range(6)]
    with pytest.warns(CaptureWarning, match="that it is given"):
        for batch in batches:
            step(batch)
    assert [batch["out"].item() for batch in batches] == [0, 2, 4, 6, 8, 10]


def test_each_result_is_a_new_object(device):
    x = torch.zeros(1, device=device)
    step = gcnrt.capture(lambda: types.SimpleNamespace(total=x.add_(1), notes=[]))
    results = [step() for _ in range(6)]
    results[3].notes.append("mine")
    assert [(each.total.item(), len(each.notes)) for each in results] == [
        (1, 0),
        (2, 0),
        (3, 0),
        (4, 1),
        (5, 0),
        (6, 0),
    ]
    assert step.replays == 4


def test_a_result_that_cannot_be_made_again_runs_plainly(device):
    x = torch.zeros(1, device=device)
    step = gcnrt.capture(lambda: torch.distributions.Normal(x.add_(1) * 1, x, validate_args=False))
    with pytest.warns(CaptureWarning, match="returns a Normal"):
        results = [step() for _ in range(6)]
    assert [each.loc.item() for each in results] == [1, 2, 3, 4, 5, 6]


class Settings:
    factor = 1.0

    def __init__(self):
        self.factors, self.extras, self.history = [1.0], {}, []

    @property
    def weight(self):
        return self.factor * self.factors[0] * self.extras.get("factor", 1.0)


CHANGES = {
    "class": lambda script: setattr(type(script.settings), "factor", 0.25),
    "hidden default": lambda script: setattr(script.settings, "factor", 0.25),
    "list": lambda script: script.settings.factors.insert(0, 0.25),
    "new key": lambda script: script.settings.extras.update(factor=0.25),
    "forward hook": lambda script: script.model.first.register_forward_hook(lambda module, _, y: y / 4),
    "tensor's hook": lambda script: script.model.last.bias.register_hook(lambda gradient: gradient * 4),
    "library's setting": lambda script: setattr(script.model.first, "normalize", False),
    "replaced method": lambda script: setattr(script, "loss", lambda: script.model.last.bias.square().sum()),
    "edges through data": lambda script: script.edge_index.data.copy_(script.edge_index.flip(0)),
    "transposed through data": lambda script: setattr(script.mixing, "data", script.mixing.data.t()),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_setting_records_again(device, change):
    def make_step(script):
        script.settings = type("Own", (Settings,), {})()
        script.mixing = torch.arange(4.0, device=device).view(2, 2)
        return lambda: script.descend(script.loss() * script.settings.weight * script.mixing[0, 1])

    twins = Twins(device, make_step)
    for call in range(10):
        twins()
        for script in twins.both:
            script.settings.history.append(call)  # The step does not read it.
            if call == 4:
                CHANGES[change](script)
    assert twins.captured.recordings == 2


def test_a_global_hook_added_later_fires(device):
    twins = Twins(device)
    twins.run(4)
    with torch.nn.modules.module.register_module_forward_hook(lambda module, _, y: y * 0.5):
        with pytest.warns(CaptureWarning, match="mask"):  # PyG's code runs, and takes the loops out with one.
            twins.run(4)
    twins.run(2)


def test_the_line_that_reads_a_changing_value_is_named(device):
    x, epoch = torch.ones(1, device=device), 0
    step = gcnrt.capture(lambda: x * epoch, max_recordings=1)
    with pytest.warns(CaptureWarning, match=r"x \* epoch.*`epoch`"):
        for epoch in range(8):
            assert step().item() == epoch


@pytest.mark.parametrize("kept", [lambda gradient: gradient, lambda gradient: gradient.detach()[1:]])
def test_gradients_that_the_script_keeps_are_not_overwritten(device, kept):
    twins, logs = Twins(device), ([], [])
    for call in range(12):
        twins()
        for script, log in zip(twins.both, logs, strict=True):
            log += [kept(script.model.last.bias.grad)] * (call >= 4)
    assert_close(*logs)
    assert (twins.captured.recordings, twins.captured.replays) == (2, 9)


def test_an_argument_that_shares_memory_with_what_is_written_is_not_read_stale(device):
    state = torch.zeros(4, device=device)
    step = gcnrt.capture(lambda part: state.add_(1)[:2] + part)
    for _ in range(4):
        step(torch.zeros(2, device=device))
    assert step(state[2:]).tolist() == [10, 10] and step.replays == 2


def test_a_hook_that_counts_on_the_gpu_is_replayed(device):
    layer, calls = torch.nn.Linear(2, 2).to(device), torch.zeros((), device=device)
    layer.register_forward_hook(lambda *_: (calls.add_(1), None)[1])
    step = gcnrt.capture(lambda: layer(layer.bias).sum().backward())
    with warnings.catch_warnings():
        warnings.simplefilter("error", CaptureWarning)
        for _ in range(6):
            step()
    assert calls.item() == 6 and step.replays > 0


@pytest.mark.parametrize("calls_before", [0, 4])
def test_profiling_does_not_pass_for_a_change(device, calls_before):
    twins = Twins(device, lambda script: lambda: (script.model.train(), script.train())[1])
    twins.run(calls_before)
    with Marker().installed():
        twins.run(4)
    twins.run(2)
    assert (twins.captured.recordings, twins.captured.replays) == (1, calls_before + 4)


def test_a_lazy_layer_is_initialised_and_then_recorded(device):
    layer, x, edges = gcnrt.nn.GCNConv(-1, 2).to(device), torch.ones(3, 4, device=device), torch.tensor([[0], [1]])
    edges = edges.to(device)
    step = gcnrt.capture(torch.no_grad()(lambda: layer(x, edges)))
    for _ in range(6):
        assert_close(step(), layer(x, edges))
    assert step.replays > 0


@pytest.mark.gpu
def test_a_number_in_a_cpu_tensor_is_known_by_its_value():
    x, gain = torch.ones(1, device="cuda"), torch.ones(())
    step = gcnrt.capture(lambda: x * gain)
    for value in (1, 2):
        gain.numpy()[...] = value
        assert [step().item() for _ in range(4)] == [value] * 4
    assert step.recordings == 2
