"""What gcnrt relies on of Dynamo's private names. tests/compiler shows the rest at work."""

import random
import sys

import pytest
import torch
from torch._functorch import partitioners
from torch._inductor import ir
from torch._inductor.codegen import triton
from torch._inductor.virtualized import V
from torch.utils._pytree import tree_leaves

import gcnrt
from gcnrt import _dynamo
from gcnrt._dynamo import buffers, graphs, tiles


class Noting:
    """A backend that keeps its graphs, and what each frame does besides."""

    def __init__(self):
        self.graphs, self.effects, self.code, self.frames = [], [], [], []

    def __call__(self, module, inputs):
        assert _dynamo.fake_mode(inputs) is not None
        self.graphs.append(module.graph)
        self.effects.append(_dynamo.effect_of_trace(module))
        self.code += _dynamo.traced_code()
        return module.forward


@pytest.fixture
def backend():
    yield Noting()
    torch.compiler.reset()


def test_switches_checkpoints_and_data_are_known_by_their_targets(backend):
    def function(x):
        with torch.no_grad(), torch.autocast("cpu"):
            y = x.data + 1
        return torch.utils.checkpoint.checkpoint(torch.sin, x, use_reentrant=False) + y

    torch.compile(function, backend=backend, fullgraph=True)(torch.ones(2, requires_grad=True))
    targets = [node.target for node in backend.graphs[0].nodes]
    named = _dynamo.set_grad_enabled, _dynamo.enter_autocast, _dynamo.exit_autocast, _dynamo.data_of, _dynamo.CHECKPOINT
    assert all(each in targets for each in named) and [*filter(_dynamo.is_higher_order, targets)] == [named[-1]]
    assert not any(getattr(each, "__module__", None) in _dynamo.OPERATOR_HOMES for each in named)
    assert function.__code__ in backend.code and backend.effects == [None]


@pytest.mark.parametrize("transform", [torch.func.vmap, torch.func.grad])
def test_a_transform_is_seen(backend, transform):
    torch.compile(transform(lambda x: x.sum()), backend=backend, fullgraph=True)(torch.ones(2))
    assert any(_dynamo.starts_transform(node.target) for node in backend.graphs[0].nodes)


@pytest.mark.parametrize("draws", [False, True])
def test_an_effect_is_found_with_its_line(backend, draws):
    log = []
    function = (lambda x: x * random.uniform(0, 1)) if draws else (lambda x: log.append(1) or x + 1)
    torch.compile(function, backend=backend, fullgraph=True)(torch.ones(2))
    ((effect, stack),) = backend.effects
    assert effect.startswith("draws" if draws else "changes") and stack[-1] == (
        __file__,
        function.__code__.co_firstlineno,
    )


def test_a_failure_has_a_reason_and_a_line(backend):
    function = lambda x: x + 1 if x.sum() > 0 else x  # noqa: E731
    with pytest.raises(_dynamo.FAILURES) as caught:
        torch.compile(function, backend=backend, fullgraph=True)(torch.ones(2))
    reason, stack = _dynamo.explanation_of(_dynamo.cause_of(caught.value))
    assert "a tensor's values" in reason and stack[-1] == (__file__, function.__code__.co_firstlineno)


def test_a_hook_surrounds_the_conversions_of_its_kind_alone(backend, monkeypatch):
    convert = torch._dynamo.convert_frame.ConvertFrameAssert
    monkeypatch.setattr(convert, "__call__", convert.__call__)  # So that it is put back.
    work = []

    def hook(given, frame, is_first, run):
        given.frames.append((frame.f_code.co_name, is_first, _dynamo.is_fullgraph()))
        with _dynamo.counting_work(work.append):
            return run() if is_first else _dynamo.uncompiled(for_ever=False)

    _dynamo.around_conversions(Noting, hook)
    compiled = torch.compile(lambda x: x + 1, backend=backend)
    assert [compiled(torch.ones(size)).sum() for size in (1, 2)] == [2, 4]
    torch.compile(lambda x: x + 2, backend="eager")(torch.ones(1))
    assert backend.frames == [("<lambda>", True, False), ("<lambda>", False, False)]
    assert len(backend.graphs) == 1 and set(work) == {1, 10}


def test_guards_on_sizes_become_a_formula():
    found = []

    def backend(module, inputs):
        symbols = [each.node.expr for each in inputs if isinstance(each, torch.SymInt)]
        guards, equals = _dynamo.guards_on(mode := _dynamo.fake_mode(inputs), symbols)
        assert equals == symbols and _dynamo.name_of_symbol(mode, symbols[0]) == "x.size(0)"
        assert not any(map(_dynamo.is_sharded, module.graph.find_nodes(op="placeholder")))
        found.append(_dynamo.formula(symbols, guards))
        return module.forward

    torch.compile(lambda x: x + 1 if len(x) // 2 < 5 else x, backend=backend, dynamic=True)(torch.ones(4))
    assert [all(found[0](size)) for size in (1, 2, 9, 10)] == [False, True, True, False]


def test_the_shortcuts_give_the_same_trace_and_guards(monkeypatch):
    def attend(x, y, attention):
        torch._check(x.shape[0] == y.shape[0])
        h = attention(x, y, y)[0].transpose(0, 1)[:, 1:].unsqueeze(0).expand(2, -1, -1, -1)
        return h.flatten(1, 2).split(3, -1)[1].view(torch.int32), torch.cat([x, y])[2::3].unbind(2), y.mT

    def trace():
        found, storages = [], {}

        def backend(module, inputs):
            for node in module.graph.nodes:
                for x in filter(torch.is_tensor, tree_leaves(node.meta.get("example_value"))):
                    memory = storages.setdefault(x.untyped_storage()._cdata, len(storages))
                    found.append(str((x.shape, x.stride(), x.storage_offset(), x.dtype, x.requires_grad, memory)))
            found.extend(str(each.expr) for each in _dynamo.fake_mode(inputs).shape_env.guards)
            return module.forward

        torch.compiler.reset()
        with _dynamo.shortcuts():
            torch.compile(attend, backend=backend, dynamic=True, fullgraph=True)(*given)
        return found

    given = torch.randn(7, 5, 6), torch.randn(7, 5, 6), torch.nn.MultiheadAttention(6, 2)
    quick = trace()
    monkeypatch.setattr(sys.modules[_dynamo.shortcuts.__module__], "IS_KNOWN_TORCH", False)
    assert quick == trace() and len(quick) > 20


def test_the_options_of_a_later_torch_reach_the_functions_that_are_wrapped(monkeypatch):
    seen, graph = [], torch.fx.Graph()
    monkeypatch.setattr(partitioners, "fx_graph_cse", lambda graph, **options: seen.append(options))
    monkeypatch.setattr(ir.StorageBox, "should_realize_on_reuse", lambda box, users, **options: seen.append(options))
    with graphs._zeros_apart(), buffers.fewer_buffers():
        partitioners.fx_graph_cse(graph, extra_node_key=id)
        ir.StorageBox.should_realize_on_reuse(None, 2, graph_reuse=False)
    assert seen == [{"extra_node_key": id}, {"graph_reuse": False}]


@pytest.mark.parametrize("is_known", [False, True])
def test_inductors_triton_code_is_changed_only_under_a_known_torch(monkeypatch, is_known):
    monkeypatch.setattr(tiles, "IS_KNOWN_TORCH", is_known)
    choices, config_of = V.choices, triton.config_of
    with tiles.own_tiles(), tiles.wide_loads():
        assert (V.choices is not choices, triton.config_of is not config_of) == (is_known, is_known)


def test_what_autograd_saves_is_found():
    x, weight = torch.randn(3, 3), torch.randn(3, 3, requires_grad=True)
    hidden = x * weight
    saved = {each.data_ptr() for _, each in _dynamo.saved_for([gcnrt.linear(hidden, weight), 1])}
    assert saved == {x.data_ptr(), hidden.data_ptr(), weight.data_ptr()}
