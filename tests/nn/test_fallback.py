"""Whatever only PyG's message passing honours runs PyG's code, and `report` says why."""

import pytest
import torch
import torch_geometric.nn
from nn.layer_cases import (
    EDGEWISE,
    GCN,
    GCN_OF_PATH,
    GIN,
    LAYERS,
    LG,
    NODES,
    SAGE,
    WIDTH,
    adjacency,
    assert_same,
    assert_values,
    column,
    each,
    edge_list,
    random_inputs,
    unit_gcn,
)
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks

import gcnrt


def reason(layer):
    (row,) = gcnrt.report(layer)
    assert row.falls_back and row.kernel is None
    return row.reason


@pytest.mark.parametrize("stage", ["propagate", "message", "aggregate", "message_and_aggregate"])
def test_a_hook_replaces_a_result_until_it_is_removed(device, stage):
    layer, x, edges = unit_gcn(device), column(device=device), edge_list(device=device)
    edges = adjacency(edges) if stage == "message_and_aggregate" else edges
    with getattr(layer, f"register_{stage}_forward_hook")(lambda module, inputs, output: 2 * output):
        assert_values(layer(x, edges) / 2, GCN_OF_PATH)
        assert f"hook on {stage}" in reason(layer)
    assert_values(layer(x, edges), GCN_OF_PATH)
    assert gcnrt.report(layer)[0].kernel is not None


@pytest.mark.parametrize("stage", ["propagate", "message", "aggregate", "message_and_aggregate"])
def test_a_pre_hook_fires(stage):
    layer, calls = unit_gcn(), []
    getattr(layer, f"register_{stage}_forward_pre_hook")(lambda module, inputs: calls.append(module))
    layer(column(), adjacency(edge_list()) if stage == "message_and_aggregate" else edge_list())
    assert calls == [layer]


def test_a_hook_on_the_aggregation_module_is_honoured():
    layer = unit_gcn()
    layer.aggr_module.register_forward_hook(lambda module, inputs, output: 2 * output)
    assert_values(layer(column(), edge_list()) / 2, GCN_OF_PATH)


@each(LAYERS + EDGEWISE)
def test_every_layer_yields_to_a_hook(device, case):
    x, edge_index, weight = random_inputs(device)
    layers = case.pair(device)
    for layer in layers:
        layer.register_message_forward_hook(lambda module, inputs, output: output.tanh())
    assert_same(*layers, lambda layer: case.call(layer, x, edge_index, weight), x.requires_grad_(), falls_back=True)


def test_an_explanations_mask_multiplies_messages(device):
    torch_geometric.nn.GCNConv(1, 1)  # From now on PyG's class has a generated `propagate`, which ignores masks.
    layer, x, edges = unit_gcn(device), column(device=device), edge_list(device=device)
    set_masks(layer, torch.tensor([0.0, 1.0], device=device), edges, apply_sigmoid=False)
    assert_values(layer(x, edges), [1, 5, 55])
    assert "explained" in reason(layer)
    clear_masks(layer)
    assert_values(layer(x, edges), GCN_OF_PATH)
    assert gcnrt.report(layer)[0].kernel is not None


@pytest.mark.parametrize("name, options", [("GCN", {}), ("GCN", {"cached": True}), ("GraphSAGE", {}), ("GAT", {})])
def test_the_explainer_finds_pygs_mask(name, options):
    x, edge_index, _ = random_inputs(dtype=torch.float32)
    masks = []
    for library in (gcnrt.nn, torch_geometric.nn):
        torch.manual_seed(1)
        model = getattr(library, name)(WIDTH, 4, 2, **options)
        task = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
        explainer = Explainer(model, GNNExplainer(epochs=3), "model", task, edge_mask_type="object")
        masks.append(explainer(x, edge_index, index=2).edge_mask)
    torch.testing.assert_close(*masks)


def test_a_method_replaced_on_one_layer_is_honoured():
    layer = unit_gcn()
    layer.update = lambda inputs: 2 * inputs
    assert_values(layer(column(), edge_list()) / 2, GCN_OF_PATH)
    assert "update" in reason(layer)


def test_a_method_patched_on_pygs_class_is_honoured(monkeypatch):
    layer = unit_gcn()
    monkeypatch.setattr(torch_geometric.nn.GCNConv, "message", lambda self, x_j, edge_weight: x_j)
    assert_values(layer(column(), edge_list()), [1, 11, 110])


@pytest.mark.parametrize("aggr, named", [("lstm", "LSTMAggregation"), (["mean", "std"], "StdAggregation")])
def test_an_aggregator_that_the_kernels_lack(aggr, named):
    x, edge_index, _ = random_inputs()
    edge_index = edge_index[:, edge_index[1].argsort()]
    ours, theirs = SAGE.using(aggr=aggr).pair()
    assert_same(ours, theirs, lambda layer: layer(x, edge_index), falls_back=True)
    assert named in reason(ours)


@pytest.mark.parametrize(
    "case, x, named",
    [
        (GIN.using(node_dim=0), torch.ones(NODES, 3, WIDTH, dtype=torch.float64), "node_dim is 0"),
        (LG.using(normalize=False), torch.ones(NODES, 2, dtype=torch.int64), "int64"),
        (LG.using(normalize=False), torch.ones(NODES, 2, dtype=torch.complex64), "complex64"),
    ],
    ids=["node_dim", "integer", "complex"],
)
def test_features_that_the_kernels_do_not_take(case, x, named):
    edge_index = random_inputs()[1]
    ours, theirs = case.pair()
    assert_same(ours, theirs, lambda layer: layer(x, edge_index), falls_back=True)
    assert named in reason(ours)


@each([GCN.using(aggr="mean"), SAGE.using(aggr=["mean", "max"])])
def test_a_matrix_that_pyg_reads_in_a_way_of_its_own(case):
    x, edge_index, weight = random_inputs()
    adj_t = adjacency(edge_index, weight, (NODES, NODES))
    assert_same(*case.pair(), lambda layer: layer(x, adj_t), falls_back=True)
