"""The stacks of layers, and PyG's tools for composing layers."""

import pytest
import torch
import torch_geometric.nn as pyg
from nn.layer_cases import WIDTH, assert_same, random_inputs, results

import gcnrt

MODELS = ["GCN", "GraphSAGE", "GIN", "GAT"]


def both(build, device="cpu"):
    models = []
    for library in (gcnrt.nn, pyg):
        torch.manual_seed(1)
        models.append(build(library).to(device, torch.float64))
    return models


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("options", [{}, {"jk": "cat", "norm": "batch_norm", "out_channels": 2}], ids=["plain", "jk"])
def test_a_seed_gives_pygs_model(device, name, options):
    x, edge_index, weight = random_inputs(device)
    models = both(lambda library: getattr(library, name)(WIDTH, 8, 3, **options), device)
    assert_same(*models, lambda model: model(x, edge_index, weight), x.requires_grad_())


@pytest.mark.parametrize("name", MODELS)
def test_the_kernel_reaches_every_layer_given_a_graph(device, name):
    x, edge_index, _ = random_inputs(device, torch.float32)
    model = getattr(gcnrt.nn, name)(WIDTH, 8, 2, kernel="sag").to(device)
    model(x, gcnrt.Graph(edge_index, len(x)))
    assert [row.kernel for row in gcnrt.report(model)] == ["sag", "sag"]


@pytest.mark.parametrize("v2", [False, True])
def test_gat_passes_heads_and_edge_features_to_its_layers(device, v2):
    x, edge_index, weight = random_inputs(device)
    models = both(lambda library: library.GAT(WIDTH, 8, 2, 3, v2=v2, heads=2, edge_dim=1), device)
    assert_same(*models, lambda model: model(x, edge_index, edge_attr=weight), x.requires_grad_())


def test_overriding_init_conv_swaps_the_layer():
    class Custom(gcnrt.nn.GCN):
        def init_conv(self, in_channels, out_channels, **kwargs):
            return gcnrt.nn.GraphConv(in_channels, out_channels, **kwargs)

    assert [row.layer for row in gcnrt.report(Custom(2, 2, 2))] == ["GraphConv"] * 2


def test_layers_trimmed_to_their_hops(device):
    x = torch.randn(6, WIDTH, dtype=torch.float64, device=device)
    edge_index = torch.tensor([[1, 2, 3, 4, 5], [0, 0, 1, 2, 2]], device=device)
    hops = {"num_sampled_nodes_per_hop": [1, 2, 3], "num_sampled_edges_per_hop": [2, 3]}
    assert_same(
        *both(lambda library: library.GraphSAGE(WIDTH, 8, 2), device), lambda model: model(x, edge_index, **hops)
    )


def test_sequential(device):
    def build(library):
        layers = [(library.GCNConv(WIDTH, 8), "x, e -> x"), torch.nn.Tanh(), (library.SAGEConv(8, 2), "x, e -> x")]
        return library.Sequential("x, e", layers)

    x, edge_index, _ = random_inputs(device)
    assert_same(*both(build, device), lambda model: model(x, edge_index))


RELATIONS = [("user", "likes", "item"), ("item", "liked_by", "user")]
METADATA = ["user", "item"], RELATIONS


@pytest.mark.parametrize("name, options", [("GraphSAGE", {}), ("GAT", {"add_self_loops": False})])
def test_to_hetero(device, name, options):
    x = {
        kind: torch.randn(count, WIDTH, dtype=torch.float64, device=device)
        for kind, count in [("user", 4), ("item", 6)]
    }
    likes = torch.tensor([[0, 1, 3, 3], [5, 0, 2, 5]], device=device)
    edges = dict(zip(RELATIONS, (likes, likes.flip(0)), strict=True))
    models = both(lambda library: library.to_hetero(getattr(library, name)(WIDTH, 8, 2, **options), METADATA), device)
    assert_same(*models, lambda model: model(x, edges)["item"])


@pytest.mark.parametrize("name", ["GCN", "GAT"])
def test_to_hetero_refuses_added_loops_between_node_types(name):
    with pytest.raises(ValueError, match="add_self_loops"):
        gcnrt.nn.to_hetero(getattr(gcnrt.nn, name)(WIDTH, 8, 2), METADATA)


def seeded(model, *args):
    torch.manual_seed(2)
    return model(*args)


@pytest.mark.parametrize("name", MODELS[:3])
@pytest.mark.parametrize("options", [{}, {"jk": "cat"}, {"aggr": "max"}, {"aggr": "median"}, {"act": "elu"}], ids=str)
def test_a_seed_gives_pygs_dropout(device, name, options):
    x, edge_index, _ = random_inputs(device)
    models = both(lambda library: getattr(library, name)(WIDTH, 8, 3, dropout=0.4, **options), device)
    found = [results(model, lambda model: seeded(model, x, edge_index), x.requires_grad_()) for model in models]
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("options", [{}, {"residual": True}, {"concat": False}, {"aggr": "mean"}], ids=str)
def test_a_seed_gives_pygs_dropout_between_gat_layers(device, options):
    x, edge_index, _ = random_inputs(device)
    models = both(lambda library: library.GAT(WIDTH, 8, 3, dropout=0.4, heads=2, **options), device)
    for layer in (*models[0].convs, *models[1].convs):
        layer.dropout = 0.0  # Of the attention weights, which the kernels draw in their own way.
    found = [results(model, lambda model: seeded(model, x, edge_index), x.requires_grad_()) for model in models]
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("name", ["GCN", "GraphSAGE", "GAT"])
def test_relu_and_dropout_leave_no_node_of_their_own(device, name):
    x, edge_index, _ = random_inputs(device)
    y = getattr(gcnrt.nn, name)(WIDTH, 8, 3, dropout=0.4).to(x)(x, edge_index)
    node, names = y.grad_fn, []
    while node is not None:
        names.append(type(node).__name__)
        node = node.next_functions[0][0]
    assert names == ["FusedBackward"] * 3


@pytest.mark.parametrize("path", ["act", "dropout", "norms.0", "convs.0"])
def test_a_hook_sees_what_it_sees_in_pygs_model(device, path):
    x, edge_index, _ = random_inputs(device)
    seen = []
    for model in both(lambda library: library.GCN(WIDTH, 8, 2, dropout=0.4), device):
        model.get_submodule(path).register_forward_hook(lambda module, inputs, output: seen.append(output))
        seeded(model, x, edge_index)
    torch.testing.assert_close(*seen)


def test_a_stack_can_be_scripted():
    x, edge_index, _ = random_inputs()
    ours, theirs = both(lambda library: library.GCN(WIDTH, 8, 2))
    torch.testing.assert_close(torch.jit.script(ours)(x, edge_index), theirs(x, edge_index))


@pytest.mark.parametrize("name", MODELS)
def test_dropout_on_a_graph_without_nodes(device, name):
    x, edge_index, _ = random_inputs(device)
    x, edge_index = x[:0].requires_grad_(), edge_index[:, :0]
    models = both(lambda library: getattr(library, name)(WIDTH, 8, 2, dropout=0.4), device)
    torch.testing.assert_close(*[results(model, lambda model: model(x, edge_index), x) for model in models])


def test_a_stack_may_run_within_a_layer_of_another(device):
    def build(library):
        outer, inner = library.GraphSAGE(WIDTH, 8, 2), library.GCN(WIDTH, WIDTH, 2).to(x)
        outer.convs[0].register_propagate_forward_hook(lambda layer, inputs, output: inner(output, edge_index))
        return outer

    x, edge_index, _ = random_inputs(device)
    torch.testing.assert_close(*[model(x, edge_index) for model in both(build, device)])


def test_a_patched_forward_sees_the_result_before_relu(device, monkeypatch):
    def shifted(forward):
        return lambda *args, **kwargs: forward(*args, **kwargs) - 1

    x, edge_index, _ = random_inputs(device)
    models = both(lambda library: library.GCN(WIDTH, 8, 2), device)
    results = []
    for model in models:
        with monkeypatch.context() as patching:
            layer = type(model.convs[0])
            patching.setattr(layer, "forward", shifted(layer.forward))
            results.append(model(x, edge_index))
    torch.testing.assert_close(*results)
