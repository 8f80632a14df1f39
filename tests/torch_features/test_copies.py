"""Graphs and layers that hold them survive deepcopy, pickle and torch.save."""

import copy
import io
import pickle

import pytest
import torch
from torch_features.cases import CASES, assert_close, batch, models, outcome

import gcnrt


def saved_and_loaded(value, **options):
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return torch.load(file, **options)


COPIERS = {
    "deepcopy": copy.deepcopy,
    "pickle": lambda value: pickle.loads(pickle.dumps(value)),
    "torch.save": lambda value: saved_and_loaded(value, weights_only=isinstance(value, gcnrt.Graph)),
}


@pytest.mark.parametrize("copier", COPIERS)
@pytest.mark.parametrize("case", CASES)
def test_a_used_layer_is_copied_with_its_cache(device, case, copier):
    (ours, theirs), (x, edges, weight) = models(case, device), batch(device)
    if case.startswith("GCN"):
        ours.conv.cached = theirs.conv.cached = True
    assert_close(outcome(ours, x, edges, weight), outcome(theirs, x, edges, weight))
    others = batch(device)
    assert_close(outcome(COPIERS[copier](ours), *others), outcome(theirs, *others))


@pytest.mark.parametrize("copier", COPIERS)
@pytest.mark.parametrize("weighted", [False, True])
def test_a_used_graph_is_copied_with_its_normalisation(device, copier, weighted):
    x, edges, weight = batch(device)
    graph = gcnrt.Graph(edges, len(x), weight if weighted else None).gcn_norm(improved=True).optimize(x.shape[1])
    twin = COPIERS[copier](graph)
    assert twin.device == graph.device
    assert_close(gcnrt.aggregate(twin, x), models("sum", device)[1](x, *graph.edges()))


@pytest.mark.parametrize("copier", COPIERS)
def test_a_copied_model_learns_its_own_copy_of_a_graphs_weights(device, copier):
    x, edges, weight = batch(device)
    model = torch.nn.Module()
    model.weight = torch.nn.Parameter(weight)
    model.graph = gcnrt.Graph(edges, len(x), model.weight)
    twin = COPIERS[copier](model)
    gcnrt.aggregate(twin.graph, x).sum().backward()
    assert model.weight.grad is None
    assert_close(twin.weight.grad, x[edges[0]].sum(1))


def test_a_saved_graph_loads_onto_the_cpu(device):
    x, edges, weight = batch(device)
    graph = saved_and_loaded(gcnrt.Graph(edges, len(x), weight), map_location="cpu")
    assert_close(gcnrt.aggregate(graph, x.cpu()), models("sum", device)[1](x, edges, weight).cpu())


def build_graph(edge_lists):
    return gcnrt.Graph(edge_lists[0], 11)


def test_graphs_come_back_from_a_loaders_worker():
    x, edges, _ = batch("cpu")
    (graph,) = torch.utils.data.DataLoader([edges], collate_fn=build_graph, num_workers=1, timeout=60)
    assert_close(gcnrt.aggregate(graph, x), models("sum", "cpu")[1](x, edges))
