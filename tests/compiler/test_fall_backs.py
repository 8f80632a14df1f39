"""What cannot be traced is interpreted, with one warning that names the line."""

import logging
import math
import random
import warnings

import pytest
import torch
import torch_geometric.nn as pyg
from functions import arguments, assert_matches_interpreter, layer_of, learned, summed
from torch import nn

import gcnrt
from gcnrt.compiler import InterpretedWarning


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.sign()

    @staticmethod
    def backward(ctx, gradient):
        return gradient


def with_first_column_cleared(x):
    return (x[:, 0].zero_(), x)[1]


COUNT = "a count that differs"
# (of the mailbox, what the warning says). Each is on one line.
UNTRACEABLE = {
    "first message": (lambda m, _: m[:, 0], "select has no form"),
    "sort": (lambda m, _: m.sort(1).values.cumsum(1).sum(1), "sort has no form"),
    "long slice": (lambda m, _: m[:, :5000].sum(1), "depends on|slice has no form"),
    "across the bucket": (lambda m, _: m.sum(1) - m.sum(1).mean(0), "mean has no form"),
    "branch on the degree": (lambda m, _: m.sum(1) if m.shape[1] > 2 else m.amax(1), COUNT),
    "degree in Python": (lambda m, _: m.sum(1) / math.cos(m.shape[1]), "computes in Python|a count"),
    "degree as an int": (lambda m, _: m.sum(1) * min(int(m.shape[1]), 3), "computes in Python"),
    "degree by len": (lambda m, _: m.sum(1) if len(m[0]) > 1 else m.amax(1) * 2, COUNT),
    "each message": (lambda m, _: sum(m.unbind(1)), COUNT),
    "each node": (lambda m, _: torch.stack([each.sum(0) for each in m]), COUNT),
    "degree as a key": (lambda m, _: m.sum(1) * {1: 5}.get(m.shape[1], 1), COUNT),
    "few nodes": (lambda m, _: m.sum(1) * (2 if len(m) < 3 else 1), COUNT),
    "many nodes": (lambda m, _: m.sum(1) * (2 if len(m) > 10**6 else 1), COUNT),
    "bucket's size": (lambda m, _: m.sum(1) / len(m), "div has no form"),
    "item": (lambda m, _: m.sum(1) * m[0, 0, 0].item(), "has no form"),
    "mask": (lambda m, _: m.sum(1) * m[m > 0].sum(), "depends on a tensor's values"),
    "randomness": (lambda m, _: m.sum(1) + random.randint(1, 1), "random numbers"),
}


def interpreted(layer, reason, weights=()):
    """Checks it against the interpreter twice, and returns the one warning."""
    with pytest.warns(InterpretedWarning, match=reason) as caught:
        assert_matches_interpreter(layer, weights=weights)
        assert_matches_interpreter(layer, weights=weights)
    assert len(caught) == 1 and layer.compilations == 1
    return str(caught[0].message)


@pytest.mark.parametrize("name", UNTRACEABLE)
def test_one_warning_names_the_line(name):
    reduce, reason = UNTRACEABLE[name]
    layer, line = layer_of(lambda edges: edges.src["h"], reduce), f"{__file__}:{reduce.__code__.co_firstlineno}"
    assert line in interpreted(layer, reason) and line in layer.describe().interpreted


def test_a_recurrent_aggregator_is_interpreted():
    lstm = nn.LSTM(6, 2, batch_first=True).double()
    interpreted(
        layer_of(lambda edges: edges.src["h"], lambda m, _: lstm(m)[1][0][0]), "recurrent", [*lstm.parameters()]
    )


def test_a_custom_gradient_is_not_lost():
    interpreted(layer_of(lambda edges: StraightThrough.apply(edges.src["h"])), "autograd.Function")


def test_a_custom_gradient_is_not_lost_by_a_trace_without_gradients():
    layer, (graph, ndata, _) = layer_of(lambda edges: StraightThrough.apply(edges.src["h"])), arguments()
    with torch.no_grad(), pytest.warns(InterpretedWarning, match="autograd.Function"):
        layer(graph, {"h": ndata["h"].detach()})


def test_a_write_through_a_view_is_not_lost():
    interpreted(layer_of(lambda edges: with_first_column_cleared(edges.src["h"] * 2)), "through a view")


def test_a_closure_with_a_row_for_each_edge_is_interpreted_quietly(caplog):
    norm = learned(40, 1)
    interpreted(layer_of(lambda edges: edges.src["h"] * norm), "some counts only", [norm])
    assert not [record for record in caplog.records if record.levelno > logging.INFO]


def test_a_write_to_an_input_happens_on_every_call():
    layer, (graph, _, _), w = layer_of(lambda edges: edges.data["w"].add_(1)), arguments(), torch.zeros(40)
    with pytest.warns(InterpretedWarning, match="an input in place"):
        layer(graph, {}, {"w": w})
    layer(graph, {}, {"w": w})
    assert w.eq(2).all()


@pytest.mark.parametrize("effect", ["attribute", "list", "nonlocal"])
def test_side_effects_happen_once_for_each_call_and_on_real_tensors(effect):
    module, log, latest = nn.Identity(), [], None

    def message(edges):
        nonlocal latest
        if effect == "attribute":
            module.seen = [*getattr(module, "seen", ()), edges.src["h"]]
        elif effect == "list":
            log.append(edges.src["h"])
        else:
            latest = [*(latest or ()), edges.src["h"]]
        return {"m": edges.src["h"]}

    layer = gcnrt.fuse(message, summed)
    with pytest.warns(InterpretedWarning, match="it changes"):
        layer(*arguments())
    layer(*arguments())
    assert [type(each) for each in log or latest or module.seen] == [torch.Tensor] * 2


def test_a_hook_runs_for_as_long_as_it_is_there():
    linear, calls = nn.Linear(6, 2).double(), []
    layer = layer_of(lambda edges: linear(edges.src["h"]))
    layer(*arguments())
    with linear.register_forward_hook(lambda *_: calls.append(1)), pytest.warns(InterpretedWarning, match="it changes"):
        layer(*arguments())
    layer(*arguments())
    assert calls == [1] and layer.describe().interpreted is None


@pytest.mark.parametrize("is_compiled_first", [False, True])
def test_a_hook_on_every_module_sees_each_call_and_real_tensors(is_compiled_first):
    linear, seen = nn.Linear(6, 2).double(), []
    layer = layer_of(lambda edges: linear(edges.src["h"]))
    if is_compiled_first:
        layer(*arguments())
    with nn.modules.module.register_module_forward_pre_hook(lambda _, given: seen.append(type(given[0]))):
        with pytest.warns(InterpretedWarning, match="every module"):
            layer(*arguments())
    layer(*arguments())
    assert seen == [torch.Tensor] and layer.describe().interpreted is None


@pytest.mark.parametrize("build", [lambda: nn.LazyLinear(2), lambda: pyg.Linear(-1, 2)])
def test_a_lazy_module_is_initialised_and_then_compiled(never_interpreted, build):
    linear = build().double()
    layer = layer_of(lambda edges: linear(edges.src["h"]))
    layer(*arguments())
    assert_matches_interpreter(layer, weights=linear.parameters())
    assert layer.describe().interpreted is None


@pytest.mark.parametrize(
    "change, error, text",
    [
        (lambda g, n, e: (g.edges()[0], n, e), TypeError, "must be a gcnrt.Graph"),
        (lambda g, n, e: (g, n["h"], e), TypeError, "must be a dict"),
        (lambda g, n, e: (g, {}, e), KeyError, r"edges.src\['h'\] was read"),
        (lambda g, n, e: (g, n | {"h": n["h"][:5]}, e), ValueError, "has 14 sources"),
        (lambda g, n, e: (g, n | {"h": 1.0}, e), TypeError, "must be a tensor"),
        (lambda g, n, e: (g, n, e | {"r": e["r"][:2]}), IndexError, "types up to 2"),
        (lambda g, n, e: (gcnrt.Graph(g.edges()[0], 14), n, e), ValueError, "the graph has none"),
        (lambda g, n, e: (g, n | {"h": n["h"][:, :4]}, e), RuntimeError, "must match the size"),
    ],
)
def test_a_mistake_gets_the_interpreters_error_and_no_warning(change, error, text):
    layer = layer_of(lambda edges: edges.src["h"] * edges.type["r"])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        layer(*arguments())
        with pytest.raises(error, match=text):
            layer(*change(*arguments()))
        assert_matches_interpreter(layer)
