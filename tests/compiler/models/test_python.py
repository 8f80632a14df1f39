"""What a model's Python reads or does, it does as written. Breaks and faults are reported."""

import functools
import io
import sys
import warnings

import numpy as np
import pytest
import torch
import torch_geometric.nn as pyg
from compiler.models.comparing import WIDTH, Function, assert_agree, details, graph, outcome, pair_of
from torch.nn.modules.module import register_module_forward_hook
from torch_geometric.utils import scatter

import gcnrt
from gcnrt import _dynamo
from gcnrt.compiler import CompileWarning, backend, frames


def convolve(self, x, edge_index):
    return scatter(self.linear(x[edge_index[0]]), edge_index[1], dim_size=len(x))


def test_both_sides_of_a_break_are_compiled_and_its_line_is_named(capsys):
    def body(self, x, edge_index):
        x = convolve(self, x, edge_index)
        print("halfway")
        return convolve(self, x, edge_index)

    ours, theirs = pair_of(Function(body), strict=False)
    assert_agree(ours, theirs, *graph()[:2])
    assert capsys.readouterr().out == "halfway\n" * 2
    assert f"Break at test_python.py:{body.__code__.co_firstlineno + 2}" in details(ours)
    assert "aggregate (2 times)" in details(ours)
    with pytest.raises(_dynamo.Unsupported):
        gcnrt.compile(theirs, strict=True)(*graph()[:2])


def test_a_branch_on_a_tensor_is_one_break():
    def body(self, x, edge_index):
        x = convolve(self, x, edge_index)
        return x.sin() if x.sum() > 0 else x.cos()

    ours, theirs = pair_of(Function(body), strict=False)
    assert_agree(ours, theirs, *graph()[:2])
    assert details(ours).count("Break at") == 1


def test_numpy_draws_and_cached_tensors_are_pythons():
    noise = functools.cache(lambda width: torch.randn(width))
    ours, theirs = pair_of(Function(lambda self, x: self.linear(x) * noise(WIDTH) + np.random.rand()), strict=False)
    x, results = graph()[0], []
    for model in (ours, theirs):
        np.random.seed(0)
        results.append([model(x) for _ in range(2)])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("is_global", [False, True])
def test_a_hook_that_is_added_later_fires(is_global):
    (ours, theirs), given = pair_of(Function(convolve)), graph()[:2]
    assert_agree(ours, theirs, *given)
    registers = (
        [register_module_forward_hook] if is_global else [m.linear.register_forward_hook for m in (ours, theirs)]
    )
    handles = [register(lambda module, args, result: result.sin()) for register in registers]
    try:
        assert_agree(ours, theirs, *given)
    finally:
        for handle in handles:
            handle.remove()
    assert_agree(ours, theirs, *given)


def test_a_custom_gradient_and_no_grad_are_kept():
    class Reversed(torch.autograd.Function):
        forward, backward = staticmethod(lambda ctx, x: x.clone()), staticmethod(lambda ctx, grad: -grad)

    def body(self, x, edge_index):
        h = self.linear(x)
        with torch.no_grad():
            scale = h[edge_index[1]]
        return scatter(Reversed.apply(h[edge_index[0]] * scale), edge_index[1], dim_size=len(x))

    assert_agree(*pair_of(Function(body)), *graph()[:2])


def test_options_are_read_on_each_call():
    (ours, _), given = pair_of(Function(convolve)), graph()[:2]
    ours(*given)
    with gcnrt.options(kernel="cusparse"), pytest.raises((ValueError, RuntimeError), match="cusparse"):
        ours(*given)


@pytest.mark.parametrize("where", [(backend, "rewrite_regions"), (_dynamo, "inductor")], ids=["ours", "Inductor's"])
def test_a_fault_falls_back_with_one_warning(where, monkeypatch):
    monkeypatch.setattr(*where, lambda *_, **__: 1 / 0)
    ours, theirs = pair_of(Function(convolve), strict=False)
    with pytest.warns(CompileWarning, match="ZeroDivisionError") as caught:
        for nodes in (9, 11, 11):
            assert_agree(ours, theirs, *graph(nodes=nodes)[:2])
    assert len(caught) == 1 and gcnrt.report(ours)[0].falls_back and "Found" not in details(ours)


def test_a_mistake_gets_torchs_error_and_no_warning_and_the_next_call_is_compiled():
    (ours, theirs), (x, edge_index, _) = pair_of(Function(convolve), strict=False), graph()
    with warnings.catch_warnings():
        warnings.simplefilter("error", CompileWarning)
        with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
            ours(x[:, 1:], edge_index)
        assert_agree(ours, theirs, x, edge_index)
    assert "Found messages" in details(ours)


def test_a_loop_over_the_nodes_is_not_unrolled_for_ever(monkeypatch):
    monkeypatch.setattr(frames, "MOST_WORK", 500)
    ours, theirs = pair_of(Function(lambda self, x: torch.stack([row.sin() for row in self.linear(x)])), strict=False)
    with pytest.warns(CompileWarning, match="too long"):
        assert_agree(ours, theirs, graph(nodes=300)[0])


def test_an_excluded_module_runs_as_written():
    model = Function(lambda self, x, edges: convolve(self, self.conv(x, edges), edges), conv=pyg.GCNConv(WIDTH, WIDTH))
    ours, theirs = pair_of(model, exclude="conv", strict=False)
    assert_agree(ours, theirs, *graph()[:2])
    assert type(ours.conv) is pyg.GCNConv and gcnrt.report(ours)[1].falls_back
    assert details(ours).count("Found") == 1


def test_other_uses_of_torch_compile_see_none_of_our_settings():
    outcome(pair_of(Function(convolve))[0], *graph()[:2])
    assert torch._dynamo.explain(lambda x: x * x.sum().item())(torch.ones(2)).graph_break_count == 1


def test_the_report_names_what_is_left_on_the_edges_and_each_layers_kernels():
    model = Function(
        lambda self, *given: self.conv(*given), conv=pyg.NNConv(WIDTH, 4, torch.nn.Linear(WIDTH, WIDTH * 4))
    )
    ours, _ = pair_of(model)
    assert "has not run" in gcnrt.report(ours)[0].reason
    ours(*graph())
    assert f"For each edge, {8 * WIDTH * 4} bytes of linear at nn_conv.py:" in repr(gcnrt.report(ours))
    assert gcnrt.report(ours)[1].reason == "Is compiled with the model: aggregate."


def test_strict_acceleration_refuses_indexing_that_it_cannot_see():
    class Bare(torch.nn.Module):
        forward = convolve

    with pytest.raises(ValueError, match="calls scatter outside any layer"):
        gcnrt.accelerate(torch.nn.Sequential(Bare()), strict=True)
    assert gcnrt.report(Bare())[0].falls_back


def test_the_profiler_shows_the_report_and_compiles_nothing():
    (ours, _), given = pair_of(Function(convolve)), graph()[:2]
    outcome(ours, *given)
    with torch._dynamo.config.patch(error_on_recompile=True), gcnrt.profile() as profile:
        outcome(ours, *given)
    assert "Found messages at test_python.py" in " ".join(profile.table().split())


def test_a_terminal_shows_progress(monkeypatch):
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    pair_of(Function(convolve))[0](*graph()[:2])
    assert "gcnrt is compiling Function" in terminal.getvalue()


def test_layers_are_reported_as_compiled_after_a_break_in_a_loop():
    def body(self, x, edge_index):
        for conv in self.convs:
            x = conv(x, edge_index)
            print()
        return x

    ours, _ = pair_of(
        Function(body, convs=torch.nn.ModuleList([pyg.CGConv(WIDTH), pyg.SAGEConv(WIDTH, 2)])), strict=False
    )
    ours(*graph()[:2])
    assert [row.kernel for row in gcnrt.report(ours)] == ["compiled"] * 3
