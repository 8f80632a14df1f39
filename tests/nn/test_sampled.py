"""Layers on sampled batches: PyG's numbers, with no Graph built and no work on rows without edges."""

import copy
import pickle

import pytest
import torch
import torch_geometric.nn as pyg
from reference import KERNELS, and_gradients, random_edges, skip_if_impossible
from torch_geometric.data import Data
from torch_geometric.utils import trim_to_layer

import gcnrt
from gcnrt._native import C
from gcnrt.graph import graph_of
from gcnrt.graph.leading import rows_in_use
from gcnrt.loader import NeighborLoader

NODES, WIDTH = 3000, 8

LAYERS = {
    "sage": lambda: pyg.SAGEConv(WIDTH, 12),
    "sage narrowing": lambda: pyg.SAGEConv(WIDTH, 2, "sum", bias=False),
    "sage max": lambda: pyg.SAGEConv(WIDTH, 5, "max", normalize=True),
    "sage projecting": lambda: pyg.SAGEConv(WIDTH, 8, project=True),
    "sage rootless": lambda: pyg.SAGEConv(WIDTH, 5, root_weight=False),
    "graph": lambda: pyg.GraphConv(WIDTH, 12),
    "gcn": lambda: pyg.GCNConv(WIDTH, 5),
    "gin": lambda: pyg.GINConv(torch.nn.Linear(WIDTH, 5)),
    "gat": lambda: pyg.GATConv(WIDTH, 4, 2),
    "transformer": lambda: pyg.TransformerConv(WIDTH, 4),
}


def sampled(device, replace=False, dtype=torch.float64):
    edge_index = random_edges(NODES, NODES, 20_000).index
    edge_index[0, ::6] = 0  # A hub of the transpose.
    edge_index = torch.cat([edge_index, torch.arange(8).repeat(2, 20)], 1)  # Loops, which repeat.
    data = Data(torch.randn(NODES, WIDTH, dtype=dtype), edge_index).to(device)
    return next(iter(NeighborLoader(data, [5, 4, 4], batch_size=8, replace=replace)))


def trimmed(batch, layers):
    x, edge_index = batch.x, batch.edge_index
    for layer in range(layers + 1):
        x, edge_index, _ = trim_to_layer(layer, batch.num_sampled_nodes, batch.num_sampled_edges, x, edge_index)
    return x, edge_index


def results(layer, call, *inputs):
    inputs = [each.detach().requires_grad_() for each in inputs]
    return and_gradients(call(layer, *inputs), [*inputs, *layer.parameters()], torch.cos)


def assert_matches_pyg(layer, call, *inputs):
    layer = layer.to(inputs[0])
    ours = gcnrt.accelerate(copy.deepcopy(layer))
    torch.testing.assert_close(results(ours, call, *inputs), results(layer, call, *inputs))
    assert not any(row.falls_back for row in gcnrt.report(ours))


@pytest.fixture
def forbid_building(monkeypatch):
    def forbid():
        for name in "build_structure", "shared_structure":
            monkeypatch.setattr(C, name, lambda *_: pytest.fail("a Graph was built"))

    return forbid


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("replace", [False, True])
def test_a_layer_matches_pyg_on_a_batch_and_its_first_hops_and_builds_nothing(device, forbid_building, name, replace):
    batch = sampled(device, replace)
    forbid_building()
    for x, edge_index in (trimmed(batch, layers) for layers in range(3)):
        assert_matches_pyg(LAYERS[name](), lambda layer, x, edges=edge_index: layer(x, edges), x)


@pytest.mark.parametrize("name", ["sage", "sage narrowing", "sage max", "graph", "gat"])
def test_the_targets_may_be_cut_to_those_that_have_edges(device, forbid_building, name):
    batch = sampled(device)
    forbid_building()
    for layers in range(3):
        x, edge_index = trimmed(batch, layers)
        targets = sum(batch.num_sampled_nodes[: 3 - layers])
        assert_matches_pyg(LAYERS[name](), lambda layer, x, e=edge_index, t=targets: layer((x, x[:t]), e), x)


@pytest.mark.sanitized
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", ["sage", "gcn"])
def test_every_kernel_runs_on_a_batch(device, name, kernel):
    skip_if_impossible(kernel, device)
    x, edge_index = trimmed(sampled(device, dtype=torch.float32), 1)
    layer = LAYERS[name]().to(device)
    with gcnrt.options(kernel=kernel, group_size=2 if kernel == "sag" else None):
        ours = results(gcnrt.accelerate(copy.deepcopy(layer)), lambda layer, x: layer(x, edge_index), x)
    torch.testing.assert_close(ours, results(layer, lambda layer, x: layer(x, edge_index), x), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["graph", "gcn"])
def test_weights_are_heeded_whether_constant_or_learned(device, name):
    x, edge_index = trimmed(sampled(device), 1)
    # Repeats weigh the same: on a GPU, chance decides which of a node's loops PyG keeps.
    weight = torch.rand(len(x), len(x)).to(x)[edge_index[0], edge_index[1]]
    assert_matches_pyg(LAYERS[name](), lambda layer, x: layer(x, edge_index, weight), x)
    assert_matches_pyg(LAYERS[name](), lambda layer, x, weight: layer(x, edge_index, weight), x, weight)


def test_pygs_model_trims_by_itself(device, forbid_building):
    batch = sampled(device)
    forbid_building()
    hops = {"num_sampled_nodes_per_hop": batch.num_sampled_nodes, "num_sampled_edges_per_hop": batch.num_sampled_edges}
    assert_matches_pyg(pyg.GraphSAGE(WIDTH, 16, 3, 4), lambda model, x: model(x, batch.edge_index, **hops), batch.x)


@pytest.mark.parametrize("repeatable", [False, True])
def test_a_batch_that_is_reused_keeps_giving_pygs_gradients(device, repeatable):
    batch = sampled(device)
    layer = LAYERS["sage"]().to(batch.x)
    expected = results(layer, lambda layer, x: layer(x, batch.edge_index), batch.x)
    try:
        torch.use_deterministic_algorithms(repeatable, warn_only=True)  # cuBLAS would ask for a workspace.
        ours = gcnrt.accelerate(layer)
        found = [results(ours, lambda layer, x: layer(x, batch.edge_index), batch.x) for _ in range(6)]
    finally:
        torch.use_deterministic_algorithms(False)
    for each in found:
        torch.testing.assert_close(each, expected)
        assert not repeatable or torch.equal(each[1], found[0][1])


@pytest.mark.parametrize("width", [7, 256])
def test_float32_gradients_of_a_large_batch_match_pyg(device, width):
    nodes, seeds = (200_000, 512) if device == "cuda" else (2_000, 8)
    data = Data(torch.randn(nodes, width), random_edges(nodes, nodes, 10 * nodes).index).to(device)
    batch, layer = next(iter(NeighborLoader(data, [8, 8], batch_size=seeds))), pyg.SAGEConv(width, 256).to(device)
    expected = results(layer, lambda layer, x: layer(x, batch.edge_index), batch.x)
    found = results(gcnrt.accelerate(layer), lambda layer, x: layer(x, batch.edge_index), batch.x)
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).norm() <= 1e-5 * theirs.norm()


def test_second_derivatives_match_pyg(device):
    batch = sampled(device)

    def slopes(layer, x):
        gradients = torch.autograd.grad(
            layer(x, batch.edge_index).sin().sum(), [x, *layer.parameters()], None, True, True
        )
        return torch.cat([each.flatten() for each in gradients]) / 100

    assert_matches_pyg(LAYERS["sage"](), slopes, batch.x)


@pytest.mark.parametrize("name", ["sage", "sage rootless"])
def test_autocast_gives_pygs_type(device, name):
    batch, layer = sampled(device, dtype=torch.float32), LAYERS[name]().to(device)
    with torch.autocast(device, torch.bfloat16):
        theirs, ours = layer(batch.x, batch.edge_index), gcnrt.accelerate(layer)(batch.x, batch.edge_index)
    torch.testing.assert_close(ours, theirs, rtol=0.02, atol=0.03)


def test_inference_mode_builds_nothing(device, forbid_building):
    layer = LAYERS["sage"]().to(device, torch.float64)
    with torch.inference_mode():
        x, edge_index = trimmed(sampled(device), 1)
        theirs = layer(x, edge_index)
        forbid_building()
        torch.testing.assert_close(gcnrt.accelerate(layer)(x, edge_index), theirs)


@pytest.mark.parametrize("is_ours", [True, False])
def test_only_rows_with_edges_are_aggregated_in_anyones_batch(device, is_ours):
    batch, layer = sampled(device), gcnrt.nn.SAGEConv(WIDTH, 4).to(device, torch.float64)
    edge_index = batch.edge_index if is_ours else batch.edge_index.clone()
    layer(batch.x, edge_index)
    assert C.last_decision().problem.graph.rows == sum(batch.num_sampled_nodes[:-1])
    assert_matches_pyg(LAYERS["sage"](), lambda layer, x: layer(x, edge_index), batch.x)


def test_a_graph_with_edges_in_most_rows_or_in_no_order_stays_whole(device):
    assert rows_in_use(random_edges(50, 50, 500, order="by_target").graph(device)) is None
    assert rows_in_use(gcnrt.Graph(random_edges(50, 5, 500).index.to(device), 50)) is None


def test_a_slice_that_is_not_whole_hops_or_does_not_fit_is_built_and_checked(device):
    batch, layer = sampled(device), LAYERS["sage"]()
    first_hop = batch.num_sampled_edges[0]
    for edge_index in (batch.edge_index[:, : first_hop + 1], batch.edge_index[:, 1 : first_hop + 1]):
        assert_matches_pyg(layer, lambda layer, x, edges=edge_index: layer(x, edges), batch.x)
    with pytest.raises(IndexError):
        gcnrt.accelerate(layer)(batch.x[:8], batch.edge_index[:, :first_hop])


def test_a_write_to_the_batch_is_seen(device):
    batch = sampled(device)
    batch.edge_index[0].floor_divide_(2)
    for x, edge_index in (trimmed(batch, 0), trimmed(batch, 1)):
        assert_matches_pyg(LAYERS["sage"](), lambda layer, x, edges=edge_index: layer(x, edges), x)


def test_the_graph_of_the_first_hops_can_be_pickled(device):
    x, edge_index = trimmed(sampled(device), 1)
    graph = pickle.loads(pickle.dumps(graph_of(edge_index, (len(x), len(x)))))
    assert torch.equal(graph.edges()[0], edge_index)


@pytest.mark.parametrize("name", ["sage", "sage max", "graph"])
def test_a_batch_of_root_features_shares_the_aggregation(device, name):
    batch = sampled(device)
    roots = torch.stack([batch.x, batch.x.sin()])
    assert_matches_pyg(LAYERS[name](), lambda layer, *pair: layer(pair, batch.edge_index), batch.x, roots)
