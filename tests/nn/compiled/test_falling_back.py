"""What is not safe to compile runs PyG's code, and `report` says why."""

import re

import pytest
import torch
import torch_geometric.nn as pyg
from nn.compiled.comparing import EDGES, NODES, WIDTH, assert_agree, inputs, pair_of, reason
from torch import nn
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks
from torch_geometric.utils import degree, softmax, to_torch_csr_tensor

import gcnrt
from gcnrt.compiler import frames, target
from gcnrt.nn.compiled import last_call, state

GAIN = 1.0


class Plain(pyg.MessagePassing):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.linear = nn.Linear(WIDTH, WIDTH)

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_j):
        return GAIN * self.linear(x_j)


class OwnAggregate(Plain):
    def aggregate(self, inputs, index, dim_size):
        return -super().aggregate(inputs, index, dim_size=dim_size)


class OwnPropagate(Plain):
    def propagate(self, edge_index, **kwargs):
        return -pyg.MessagePassing.propagate(self, edge_index, **kwargs)


class WholeGraph(Plain):
    def message(self, x_j, edge_index):
        return x_j * edge_index.max()


class EdgesInUpdate(Plain):
    def update(self, inputs, x_i):
        return inputs + x_i.mean()


class Counting(Plain):
    def message(self, x_j, index, size_i):
        return self.linear(x_j) / degree(index, size_i)[index].unsqueeze(1)


class Branching(Plain):
    def message(self, x_j):
        return self.linear(x_j) * (2 if x_j.sum() > 0 else 3)


class BySource(Plain):
    def message(self, x_j, edge_index_j):
        return self.linear(x_j) * softmax(x_j[:, :1].sin(), edge_index_j)


class OnlyTargets(Plain):
    def message(self, x_i):
        return self.linear(x_i)


class OnlyEdges(Plain):
    def forward(self, x, edge_index):
        return self.propagate(edge_index, gathered=x[edge_index[0]], size=(NODES, NODES))

    def message(self, gathered):
        return gathered.sin()


class Mixing(Plain):
    def message(self, x_j):
        return (self.linear(x_j) - x_j.mean(0)).cumsum(0)


class Remembering(Plain):
    calls = 0

    def message(self, x_j):
        self.calls += 1
        self.messages = self.linear(x_j)
        return self.messages * self.calls


@pytest.mark.parametrize(
    ("build", "words", "is_changed"),
    [
        (OwnPropagate, "propagate method is overridden", False),
        (Branching, "not compiled: Python needs a tensor's values.*test_falling_back.py", True),
        (OnlyTargets, "saves nothing", True),
        (OnlyEdges, "saves nothing", True),
        (lambda: pyg.GatedGraphConv(WIDTH, 1, decomposed_layers=2), "decomposed_layers", True),
    ],
)
def test_a_layer_that_cannot_be_compiled(device, build, words, is_changed):
    ours, theirs = pair_of(build(), device)
    for _ in range(2):
        assert_agree(ours, theirs, *inputs(device))
    assert gcnrt.report(ours)[0].falls_back and re.search(words, reason(ours))
    assert (type(ours) is not type(theirs)) == is_changed


@pytest.mark.parametrize(
    "build", [OwnAggregate, WholeGraph, EdgesInUpdate, Counting, Remembering, lambda: Plain(aggr=["std", "max"])]
)
def test_a_layer_of_an_unusual_design_is_compiled(device, build):
    ours, theirs = pair_of(build(), device)
    for _ in range(2):
        assert_agree(ours, theirs, *inputs(device))
    assert gcnrt.report(ours)[0].kernel == "compiled", reason(ours)


def test_a_softmax_over_each_sources_edges(device):
    assert_agree(*pair_of(BySource(), device), *inputs(device))


def test_what_a_message_stores_is_real():
    ours, theirs = pair_of(Remembering())
    assert_agree(ours, theirs, *inputs())
    assert ours.calls == 1 and torch.equal(ours.messages, theirs.messages)


def test_a_message_that_mixes_edges_sees_them_in_pygs_order(device):
    assert_agree(*pair_of(Mixing(), device), *inputs(device))


def test_a_global_that_changes_is_noticed(monkeypatch):
    ours, theirs = pair_of(Plain())
    for gain in (1.0, 3.0):
        monkeypatch.setitem(Plain.message.__globals__, "GAIN", gain)
        assert_agree(ours, theirs, *inputs())


@pytest.mark.parametrize(
    "register",
    [
        lambda layer: layer.register_propagate_forward_hook(lambda module, given, result: 2 * result),
        lambda layer: layer.register_message_forward_hook(lambda module, given, result: result.sin()),
        lambda layer: layer.register_message_forward_pre_hook(lambda module, given: {"x_j": -given[0]["x_j"]}),
        lambda layer: layer.register_aggregate_forward_hook(lambda module, given, result: result + 1),
        lambda layer: layer.aggr_module.register_forward_hook(lambda module, given, result: result + 1),
        lambda layer: layer.linear.register_forward_hook(lambda module, given, result: result * len(result)),
    ],
)
def test_a_hook_is_honoured_while_it_is_there(register):
    ours, theirs = pair_of(Plain())
    assert_agree(ours, theirs, *inputs())
    handles = [register(ours), register(theirs)]
    assert_agree(ours, theirs, *inputs())
    for handle in handles:
        handle.remove()
    assert_agree(ours, theirs, *inputs())
    assert gcnrt.report(ours)[0].kernel == "compiled"


def test_a_message_that_is_set_on_the_layer_is_called():
    ours, theirs = pair_of(Plain())
    ours.message = theirs.message = lambda x_j: -x_j
    assert_agree(ours, theirs, *inputs())


@pytest.mark.parametrize("when", ["before", "during", "after"])
def test_it_is_explained_by_pygs_code_and_compiled_again_afterwards(when):
    (x, edge_index), mask = inputs(), torch.rand(EDGES)
    _, theirs = pair_of(Plain())
    ours = Plain().double()
    ours.load_state_dict(theirs.state_dict())
    for stage, change in (("before", None), ("during", set_masks), ("after", lambda layer, *_: clear_masks(layer))):
        for layer in (ours, theirs) if change else ():
            change(layer, mask, edge_index)
        assert_agree(gcnrt.accelerate(ours) if stage == when else ours, theirs, x, edge_index)
    assert gcnrt.report(ours)[0].kernel == "compiled"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x, edges: (x, to_torch_csr_tensor(edges, size=NODES).double()), "sparse matrix"),
        (lambda x, edges: (x, edges[:, :0]), "empty"),
    ],
)
def test_an_input_that_is_left_to_pyg(device, change, words):
    ours, theirs = pair_of(Plain(), device)
    assert_agree(ours, theirs, *change(*inputs(device)))
    assert words in reason(ours)


@pytest.mark.parametrize("features", [lambda x: (x, -x), lambda x: torch.stack([x, -x])], ids=["pair", "batch"])
def test_the_flow_reversed(features):
    ours, theirs = pair_of(Plain(flow="target_to_source"))
    x, edge_index = inputs()
    assert_agree(ours, theirs, features(x), edge_index)
    assert gcnrt.report(ours)[0].kernel == "compiled", reason(ours)


def test_a_gpu_leaves_a_small_graph_to_pyg_unless_a_kernel_is_forced(monkeypatch):
    monkeypatch.setattr(state, "LEAST_BYTES_SAVED_ON_A_GPU", 1000)
    assert "had 3 edges" in state.without_gain(256, 3, is_on_gpu=True)
    assert state.without_gain(256, 4, is_on_gpu=True) is state.without_gain(256, 3, is_on_gpu=False) is None
    with gcnrt.options(kernel="spmm"):
        assert state.without_gain(256, 3, is_on_gpu=True) is None


def test_a_gpu_asks_a_larger_saving_of_mini_batches(monkeypatch):
    ours, theirs = pair_of(Plain())
    assert_agree(ours, theirs, *inputs())
    monkeypatch.setattr(state, "LEAST_BYTES_SAVED_ON_A_GPU", last_call(ours).net_bytes_saved() * EDGES)
    without_gain, are_compiled = state.without_gain, []
    monkeypatch.setattr(state, "without_gain", lambda saved, edges, _, is_new: without_gain(saved, edges, True, is_new))
    for edges in (EDGES, EDGES + 1, EDGES, state.MORE_FOR_NEW_EDGES * EDGES):
        assert_agree(ours, theirs, *inputs("cpu", NODES, edges))
        are_compiled.append(gcnrt.report(ours)[0].kernel == "compiled")
    assert are_compiled == [True, False, True, True]


def test_what_the_nodes_hold_in_place_of_the_edges_is_no_saving(monkeypatch):
    monkeypatch.setattr(target, "can_generate", lambda device: True)
    ours, _ = pair_of(pyg.NNConv(WIDTH, WIDTH, nn.Linear(2 * WIDTH, WIDTH * WIDTH)))
    edge_index = torch.stack([torch.randint(NODES, (3 * NODES,)), torch.arange(NODES).repeat(3)])
    ours(inputs()[0], edge_index, torch.randn(3 * NODES, 2 * WIDTH))
    account = last_call(ours)
    assert "for each node it adds" in reason(ours)
    assert account.node_bytes_added >= 2 * WIDTH**2 * ours.bias.element_size()
    assert 0 < account.net_bytes_saved() < account.edge_bytes_saved / 2


@pytest.mark.parametrize("sizes", [(5, 1), (200, 10)])
def test_a_tiny_graph_does_not_decide_for_later_ones(sizes):
    ours, theirs = pair_of(Plain())
    for given in (inputs("cpu", *sizes), inputs()):
        assert_agree(ours, theirs, *given)
    assert gcnrt.report(ours)[0].kernel == "compiled", reason(ours)


def test_layers_with_constants_of_their_own_do_not_use_up_each_others_compilations(monkeypatch):
    class Scaled(Plain):
        def forward(self, x, edge_index):
            return self.propagate(edge_index, x=x, layer=self.depth)

        def message(self, x_j, layer):
            return self.linear(x_j) * layer

    monkeypatch.setitem(frames.SETTINGS, "recompile_limit", 1)
    pairs = [pair_of(Scaled()) for _ in range(2)]
    for depth, (ours, theirs) in enumerate(pairs):
        ours.depth = theirs.depth = depth + 0.5
        assert_agree(ours, theirs, *inputs())
        assert gcnrt.report(ours)[0].kernel == "compiled", reason(ours)
