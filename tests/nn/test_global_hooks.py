"""Hooks on every module see the calls that they would see in PyG, in the same order."""

import pytest
import torch
from nn.layer_cases import WIDTH
from nn.whole_models import MODELS, inputs, models
from torch.nn.modules import module as hooks
from torch.testing import assert_close

import gcnrt

REGISTERS = {
    "forward": hooks.register_module_forward_hook,
    "with keywords": lambda hook: hooks.register_module_forward_hook(hook, with_kwargs=True, always_call=True),
    "pre": hooks.register_module_forward_pre_hook,
    "backward": hooks.register_module_full_backward_hook,
    "backward pre": hooks.register_module_full_backward_pre_hook,
}


@pytest.fixture(autouse=True)
def torchs_registers_as_they_were(monkeypatch):
    """Removing a hook leaves these behind."""
    monkeypatch.setattr(hooks, "_global_is_full_backward_hook", None)
    yield
    hooks._global_forward_hooks_with_kwargs.clear()


def calls_seen(register, model, x, edge_index):
    names, seen = {module: name for name, module in model.named_modules()}, []
    with register(lambda module, *_: seen.append(names[module])):
        model(x.requires_grad_(), edge_index).sum().backward()
    return seen


@pytest.mark.filterwarnings("ignore:For backward hooks to be called", "ignore:Full backward hook is firing")
@pytest.mark.parametrize("kind", REGISTERS)
@pytest.mark.parametrize("name", [name for name in MODELS if name != "GCN2Conv"])  # PyG's writes to a hook's view.
def test_a_hook_sees_pygs_calls(device, name, kind):
    (ours, theirs), given = models(name, device), inputs(9, device)
    ours(*given)
    assert calls_seen(REGISTERS[kind], ours, *given) == calls_seen(REGISTERS[kind], theirs, *given) != []


def doubled(module, _, y):
    return 2 * y if type(module).__name__.endswith(("Linear", "Aggregation")) else None


@pytest.mark.parametrize("compiles", [False, True])
def test_a_hook_changes_the_result_until_it_is_removed(device, compiles):
    (ours, theirs), given = models("SAGEConv", device), inputs(9, device)
    torch.compiler.reset()
    run = torch.compile(ours.forward, backend="eager") if compiles else ours
    assert_close(run(*given), theirs(*given))
    with hooks.register_module_forward_hook(doubled):
        assert_close(run(*given), theirs(*given))
        assert compiles or "global module hook" in gcnrt.report(ours)[0].reason
    assert_close(ours(*given), theirs(*given))
    assert not gcnrt.report(ours)[0].falls_back


def test_a_layer_that_pyg_lacks_calls_its_linear_maps(device):
    layer, given = gcnrt.nn.MaxKSAGEConv(WIDTH, 8, 2, bias=False).to(device), inputs(9, device)
    with hooks.register_module_forward_hook(doubled):
        hooked = layer(*given)
    assert_close(hooked, 2 * layer(*given))
