"""LightGCN."""

import pytest
import torch
import torch_geometric.nn as pyg
from nn.layer_cases import NODES, adjacency, assert_same, random_inputs

import gcnrt


@pytest.fixture
def models(device):
    ours, theirs = (library.LightGCN(NODES, 8, 3, torch.tensor([0.4, 0.3, 0.2, 0.1])) for library in (gcnrt.nn, pyg))
    ours.load_state_dict(theirs.state_dict())
    return ours.to(device, torch.float64), theirs.to(device, torch.float64)


CALLS = {
    "embedding": lambda model, edges, weight: model.get_embedding(edges, weight),
    "edges": lambda model, edges, weight: model(edges),
    "pairs": lambda model, edges, weight: model(edges, edges[:, :7].flip(0), weight),
    "no pairs": lambda model, edges, weight: model(edges, edges[:, :0]),
    "pairs as a tuple": lambda model, edges, weight: model(edges, (edges[1], edges[0])),
    "matrix": lambda model, edges, weight: model(adjacency(edges, weight.detach(), (NODES, NODES))),
    "loss": lambda model, edges, weight: model.recommendation_loss(*model(edges, edges[:, :8]).chunk(2), None, 0.3),
    "loss of some nodes": lambda model, edges, weight: model.recommendation_loss(
        *model(edges, edges[:, :8]).chunk(2), edges[0, :9], 0.3
    ),
    "links": lambda model, edges, weight: model.predict_link(edges, prob=True),
    "recommendations": lambda model, edges, weight: model.recommend(edges, k=2),
}


@pytest.mark.parametrize("call", CALLS)
def test_it_matches_pyg(device, models, call):
    _, edges, weight = random_inputs(device)
    assert_same(*models, lambda model: CALLS[call](model, edges, weight), weight.requires_grad_())


def test_a_graph_is_scored_by_its_edges(device, models):
    edges = random_inputs(device)[1]
    torch.testing.assert_close(models[0](gcnrt.Graph(edges, NODES)), models[1](edges))


def test_a_pair_out_of_range_is_named(device, models):
    with pytest.raises(IndexError, match=f"is 40, .* {NODES} nodes"):
        models[0](random_inputs(device)[1], torch.tensor([[0], [40]], device=device))


def test_the_kernel_reaches_every_layer(device):
    model = gcnrt.nn.LightGCN(NODES, 8, 2, kernel="sag").to(device)
    model(random_inputs(device)[1])
    assert [row.kernel for row in gcnrt.report(model)] == ["sag", "sag"]


def test_it_compiles_whole(device, models):
    torch.compiler.reset()
    edges = random_inputs(device)[1]
    torch.testing.assert_close(torch.compile(models[0], backend="aot_eager", fullgraph=True)(edges), models[1](edges))
