"""Layers that gcnrt has no class for give PyG's numbers once their `message` is compiled."""

import copy

import pytest
import torch
import torch_geometric
import torch_geometric.nn as pyg
from nn.compiled.comparing import EDGES, NODES, WIDTH, assert_agree, inputs, pair_of, reason
from torch import nn
from torch_geometric import EdgeIndex
from torch_geometric.utils import softmax

import gcnrt
from benchmarks.message_passing import LAYERS


class Weighing(pyg.MessagePassing):
    """It has an update, and arguments of every kind."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.linear = nn.Linear(WIDTH, WIDTH)

    def forward(self, x, edge_index, weight, gain=1.0, size=None):
        return self.propagate(edge_index, x=x, weight=weight, gain=gain, shift=self.linear.bias, size=size)

    def message(self, x_j, weight, gain, shift, power=2):
        return gain * weight.unsqueeze(1) ** power * self.linear(x_j) + shift

    def update(self, inputs, gain):
        return inputs.tanh() + gain


class Attending(pyg.MessagePassing):
    def __init__(self, is_qualified):
        super().__init__(node_dim=0)
        self.is_qualified = is_qualified

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x.view(-1, 2, WIDTH // 2))

    def message(self, x_i, x_j, edge_index_i, size_i):
        normalize = torch_geometric.utils.softmax if self.is_qualified else softmax
        return normalize((x_i * x_j).sum(-1), edge_index_i, num_nodes=size_i).unsqueeze(-1) * x_j


@pytest.mark.parametrize("name", LAYERS)
def test_each_layer_of_the_benchmark_on_graphs_of_two_sizes(device, name):
    ours, theirs = pair_of(LAYERS[name](WIDTH), device)
    for nodes, edges in ((NODES, EDGES), (WIDTH, 11)):
        assert_agree(ours, theirs, *inputs(device, nodes, edges))
        assert gcnrt.report(ours)[0].kernel == "compiled", reason(ours)


@pytest.mark.parametrize(
    ("build", "per_edge"),
    [
        (lambda: pyg.CGConv(WIDTH, dim=3, aggr="mean", batch_norm=True), lambda: torch.randn(EDGES, 3).double()),
        (lambda: pyg.ResGatedGraphConv(WIDTH, 5, edge_dim=3), lambda: torch.randn(EDGES, 3).double()),
        (lambda: pyg.ChebConv(WIDTH, 5, K=3, normalization="rw"), lambda: torch.rand(EDGES).double()),
        (lambda: pyg.GatedGraphConv(WIDTH, 2, aggr="max"), lambda: torch.rand(EDGES).double()),
        (lambda: pyg.FiLMConv(WIDTH, 5, num_relations=3), lambda: torch.randint(3, (EDGES,))),
    ],
)
def test_data_on_edges(device, build, per_edge):
    ours, theirs = pair_of(build(), device)
    assert_agree(ours, theirs, *inputs(device), per_edge().to(device))
    assert gcnrt.report(ours)[0].kernel == "compiled", reason(ours)


DEGREES = torch.tensor([1, 3, 4, 2])
UNUSUAL = {
    "PNAConv": lambda: pyg.PNAConv(WIDTH, 4, ["mean", "min", "std"], ["identity", "attenuation"], DEGREES, towers=2),
    "GENConv": lambda: pyg.GENConv(WIDTH, WIDTH, learn_t=True),
    "EGConv": lambda: pyg.EGConv(WIDTH, 4, ["symnorm", "max", "var"], num_heads=2),
    "RGATConv": lambda: pyg.RGATConv(WIDTH, 4, num_relations=3, heads=2),
    "FAConv": lambda: pyg.FAConv(WIDTH),
    "ARMAConv": lambda: pyg.ARMAConv(WIDTH, 4, num_stacks=2, num_layers=2),
    "SuperGATConv": lambda: pyg.SuperGATConv(WIDTH, 4, heads=2).eval(),
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_layers_that_aggregate_in_their_own_way_or_store_their_attention(device, name):
    (ours, theirs), (x, edge_index) = pair_of(UNUSUAL[name](), device), inputs(device)
    given = {"FAConv": (x, x, edge_index), "RGATConv": (x, edge_index, torch.arange(EDGES, device=device) % 3)}
    assert_agree(ours, theirs, *given.get(name, (x, edge_index)))
    assert gcnrt.report(ours)[0].kernel == "compiled", reason(ours)


def test_a_matrix_for_each_edge_is_not_reported_as_saved():
    ours, theirs = pair_of(pyg.NNConv(WIDTH, 4, nn.Linear(3, WIDTH * 4)))
    assert_agree(ours, theirs, *inputs(), torch.randn(EDGES, 3).double())
    assert "saves nothing" in reason(ours)


@pytest.mark.parametrize("aggr", ["sum", "mean", "max", "min"])
@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
def test_each_aggregation_and_flow_with_an_argument_that_changes(device, aggr, flow):
    ours, theirs = pair_of(Weighing(aggr=aggr, flow=flow), device)
    for gain in (1.0, -2.0):
        assert_agree(ours, theirs, *inputs(device), torch.randn(EDGES, device=device).double(), gain)
        assert gcnrt.report(ours)[0].kernel == "compiled", reason(ours)


@pytest.mark.parametrize("is_qualified", [False, True])
def test_pygs_softmax_is_compiled(device, is_qualified):
    ours, theirs = pair_of(Attending(is_qualified), device)
    assert_agree(ours, theirs, *inputs(device))
    assert gcnrt.report(ours)[0].kernel == "compiled", reason(ours)


@pytest.mark.parametrize("form", ["pair", "half a pair", "size", "EdgeIndex"])
def test_a_bipartite_graph(device, form):
    ours, theirs = pair_of(Weighing(), device)
    (x, edge_index), weight = inputs(device), torch.randn(EDGES, device=device).double()
    features = {"pair": (x, x.new_zeros(NODES + 3, 1)), "half a pair": (x, None)}.get(form, x)
    edges = EdgeIndex(edge_index, sparse_size=(NODES, NODES + 3)) if form == "EdgeIndex" else edge_index
    size = (NODES, NODES + 3) if form in ("size", "half a pair") else None
    assert len(assert_agree(ours, theirs, features, edges, weight, 1.0, size)) == NODES + 3
    assert gcnrt.report(ours)[0].kernel == "compiled", reason(ours)


def test_dropout_in_a_message_draws_pygs_masks_and_follows_eval(device):
    network = nn.Sequential(nn.Linear(2 * WIDTH, 4), nn.Dropout(0.5), nn.ReLU(inplace=True))
    ours, theirs = pair_of(pyg.EdgeConv(network, aggr="sum"), device)
    for is_training in (True, False, True):
        assert_agree(ours.train(is_training), theirs.train(is_training), *inputs(device))
        assert gcnrt.report(ours)[0].kernel == "compiled", reason(ours)


def test_batch_norm_in_a_message_takes_its_statistics_over_edges_once_a_call(device):
    ours, theirs = pair_of(pyg.EdgeConv(pyg.MLP([2 * WIDTH, 4, 4], norm="batch_norm")), device)
    for is_training in (True, True, False):
        assert_agree(ours.train(is_training), theirs.train(is_training), *inputs(device))
        assert gcnrt.report(ours)[0].kernel == "compiled", reason(ours)


def test_a_replaced_part_is_noticed(device):
    ours, theirs = pair_of(pyg.FiLMConv(WIDTH, 4), device)
    for activation in (nn.ReLU(), nn.LeakyReLU(0.3), nn.LeakyReLU(0.5), None):
        ours.act = theirs.act = activation
        assert_agree(ours, theirs, *inputs(device))


def test_lazy_widths_are_learnt_by_pygs_code(device):
    layer = pyg.EdgeConv(pyg.Linear(-1, 4)).to(device, torch.float64)
    ours, arguments = gcnrt.accelerate(copy.deepcopy(layer)), inputs(device)
    for kernel in (None, "compiled"):
        assert_agree(ours, layer, *arguments)
        assert gcnrt.report(ours)[0].kernel == kernel


@pytest.mark.parametrize("name", ["CGConv", "HandWrittenGCN", "AGNNConv"])
def test_autocast_gives_pygs_type(device, name):
    ours, theirs = (layer.float() for layer in pair_of(LAYERS[name](WIDTH), device))
    x, edge_index = inputs(device)
    exact = theirs(x.float(), edge_index)
    ours(x.float(), edge_index)
    with torch.autocast(device, torch.bfloat16):
        our_result, their_result = ours(x.float(), edge_index), theirs(x.float(), edge_index)
    assert our_result.dtype == their_result.dtype
    assert (our_result - exact).norm() <= 2 * (their_result - exact).norm() + 1e-5


def test_mistakes_get_errors_and_the_next_call_works(device):
    ours, theirs = pair_of(Weighing(), device)
    (x, edge_index), weight = inputs(device), torch.randn(EDGES, device=device).double()
    with pytest.raises(IndexError, match=f"there are {NODES} nodes"):
        ours(x, edge_index + 1, weight)
    with pytest.raises(ValueError, match="expected size 3"):
        ours(x, edge_index, weight, size=(3, 3))
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        ours(x[:, 1:], edge_index, weight)
    assert_agree(ours, theirs, x, edge_index, weight)


class Squashing(pyg.MessagePassing):
    def __init__(self, function):
        super().__init__("max")
        self.function = function

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_i, x_j):
        return self.function(x_i * x_j)


@pytest.mark.parametrize("function", [torch.sigmoid, torch.tanh])
def test_a_maximum_that_is_zero_before_the_activation_has_pygs_gradient(device, function):
    (x, edge_index), (ours, theirs) = inputs(device), pair_of(Squashing(function), device)
    assert_agree(ours, theirs, x.sign().relu(), edge_index)
    assert gcnrt.report(ours)[0].kernel == "compiled", reason(ours)
