"""A layer as a class and an object: subclasses, kernel options, pickles, TorchScript and torch.compile."""

import copy
import pickle
import sys
from collections import Counter

import pytest
import torch
import torch_geometric
from nn.layer_cases import (
    EDGEWISE,
    GCN,
    GCN_OF_PATH,
    LAYERS,
    SAGE,
    WIDTH,
    adjacency,
    assert_values,
    column,
    each,
    edge_list,
    random_inputs,
    with_unit_weights,
)
from torch import Tensor
from torch._dynamo.testing import CompileCounterWithBackend
from torch_geometric import EdgeIndex
from torch_geometric.typing import OptTensor

import gcnrt


class Doubling(gcnrt.nn.GCNConv):
    def message(self, x_j: Tensor, edge_weight: OptTensor):
        assert edge_weight is not None
        return 2 * edge_weight.view(-1, 1) * x_j


class GCNConv(Doubling):
    """Named like the two classes above its parent."""


class Shifting(gcnrt.nn.GCNConv):
    def forward(self, x, edge_index):
        # propagate_type: (x: Tensor, shift: float)
        return self.propagate(edge_index, x=x, shift=0.5)

    def message(self, x_j: Tensor, shift: float):
        return x_j + shift


class OwnPropagate(gcnrt.nn.GCNConv):
    def propagate(self, edge_index, size=None, **kwargs):
        return -super().propagate(edge_index, size=size, **kwargs)


class InheritedPropagate(OwnPropagate):
    pass


class Negating(gcnrt.nn.GCNConv):
    def forward(self, x, edge_index):
        return -super().forward(x, edge_index)


@pytest.mark.parametrize(
    "cls, expected, falls_back",
    [
        (Doubling, [2, 11.4142, 110], True),
        (GCNConv, [2, 11.4142, 110], True),
        (Shifting, [0, 1.5, 10.5], True),
        (OwnPropagate, [-1, -5.7071, -55], True),
        (InheritedPropagate, [-1, -5.7071, -55], True),
        (Negating, [-1, -5.7071, -55], False),
    ],
)
def test_a_subclass_keeps_its_methods(device, cls, expected, falls_back):
    layer = with_unit_weights(cls(1, 1), device)
    assert_values(layer(column(device=device), edge_list(device=device)), expected)
    assert gcnrt.report(layer)[0].falls_back == falls_back


def test_a_sparse_adjacency_ignores_an_overridden_message_as_in_pyg():
    assert_values(with_unit_weights(Doubling(1, 1))(column(), adjacency(edge_list())), GCN_OF_PATH)


@each(LAYERS)
@pytest.mark.parametrize("kernel", ["sag", "sag_push", "spmm"])
def test_a_layers_kernel_comes_before_the_options(device, case, kernel):
    inputs = random_inputs(device)
    layer = case.using(kernel=kernel).build(device=device)
    with gcnrt.options(kernel="sag" if kernel == "spmm" else "spmm"):
        y = case.call(layer, *inputs)
    assert gcnrt.report(layer)[0].kernel == kernel
    torch.testing.assert_close(y, case.call(case.pair(device)[1], *inputs))


def test_the_options_reach_a_layer_that_has_none(device):
    layer = GCN.build(device=device)
    with gcnrt.options(kernel="sag"):
        layer(*random_inputs(device))
    assert gcnrt.report(layer)[0].kernel == "sag"


def test_group_size_and_threads_reach_the_kernel(device):
    GCN.using(kernel="sag", group_size=3, threads_per_block=64).build(device=device)(*random_inputs(device))
    settings = gcnrt._native.C.last_decision().candidates[0].settings
    assert settings.group_size == 3 and (device == "cpu" or settings.threads_per_block == 64)


@pytest.mark.parametrize("option, value", [("kernel", "fast"), ("group_size", 0), ("threads_per_block", 50)])
def test_an_impossible_option_is_refused_at_once(option, value):
    with pytest.raises(ValueError, match=f"{option} is .?{value}"):
        GCN.using(**{option: value}).build()


@each(LAYERS + EDGEWISE)
def test_a_layer_that_has_run_saves_only_what_pygs_saves(case):
    ours, theirs = case.pair()
    case.call(ours, *random_inputs())
    assert ours.__getstate__().keys() == theirs.__getstate__().keys()


@each(LAYERS)
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_a_copy_computes_the_same_with_the_same_kernel(case, duplicate):
    inputs, layer = random_inputs(), case.using(kernel="sag").build()
    expected = case.call(layer, *inputs)
    twin = duplicate(layer)
    assert torch.equal(case.call(twin, *inputs), expected) and gcnrt.report(twin)[0].kernel == "sag"


@each([*LAYERS, GCN.using(cached=True)])
def test_scripting_gives_the_same_and_leaves_the_model_fast(device, case):
    inputs, layer = random_inputs(device), case.build(device=device)
    expected = case.call(layer, *inputs)
    model = torch.nn.ModuleList([layer])
    torch.testing.assert_close(case.call(torch.jit.script(model)[0], *inputs), expected)
    torch.testing.assert_close(case.call(model[0], *inputs), expected)
    assert gcnrt.report(model)[0].kernel is not None


@pytest.mark.parametrize("cls", [Doubling, GCNConv])
def test_a_scripted_subclass_keeps_its_message(cls):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = with_unit_weights(cls(1, 1))

        def forward(self, x, edge_index):
            return self.conv(x, edge_index)

    assert_values(torch.jit.script(Model())(column(), edge_list()), [2, 11.4142, 110])


@each(LAYERS)
def test_one_compiled_graph_serves_every_batch(device, case):
    torch.compiler.reset()
    ours, theirs = case.pair(device)
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(ours, backend=counter, fullgraph=True, dynamic=True)
    for batch in range(20):
        x = torch.randn(10 + batch, WIDTH, dtype=torch.float64, device=device)
        edge_index = torch.randint(len(x), (2, 30 + 3 * batch), device=device)
        with torch.compiler.set_stance("fail_on_recompile" if batch else "default"):
            y = case.call(compiled, x, edge_index)
        torch.testing.assert_close(y, case.call(theirs, x, edge_index))
    assert "gcnrt" in counter.graphs[-1].code


@each([GCN, SAGE])
def test_an_edge_index_object_compiles(device, case):
    torch.compiler.reset()
    x, edge_index, _ = random_inputs(device)
    ours, theirs = case.pair(device)
    y = torch.compile(ours, backend="aot_eager", fullgraph=True)(x, EdgeIndex(edge_index, sparse_size=(len(x), len(x))))
    torch.testing.assert_close(y, theirs(x, edge_index))


def test_a_method_replaced_after_compiling_is_honoured():
    torch.compiler.reset()
    x, edge_index, _ = random_inputs()
    layer = GCN.using(bias=False).build()
    compiled = torch.compile(layer, backend="eager")
    before = compiled(x, edge_index)
    layer.update = lambda inputs: 3 * inputs
    torch.testing.assert_close(compiled(x, edge_index), 3 * before)


@pytest.mark.parametrize("name", ["GCNConv", "SAGEConv", "GraphConv", "GATConv"])
def test_a_warm_call_asks_about_each_linear_map_once_and_takes_no_slow_look_up(name):
    layer, (x, edges, *_), called = getattr(gcnrt.nn, name)(WIDTH, 4), random_inputs(dtype=torch.float32), Counter()
    layer(x, edges)
    before = sys.getprofile()
    sys.setprofile(lambda frame, event, _: called.update([frame.f_code.co_name] if event == "call" else []))
    try:
        layer(x, edges)
    finally:
        sys.setprofile(before)
    maps = sum(isinstance(child, torch_geometric.nn.Linear) for child in layer.children())
    assert (called["is_bare"], called["__getattr__"]) == (maps, 0)


def test_a_linear_map_that_hides_the_registered_one_is_called():
    layers, (x, edges, *_) = GCN.pair(), random_inputs()
    for layer in layers:
        vars(layer)["lin"] = torch.nn.Sequential(layer.lin, torch.nn.Tanh())
    torch.testing.assert_close(*[layer(x, edges) for layer in layers])
