"""The Graph of a raw edge_index is built once, and is never stale."""

import gc
import weakref

import pytest
import torch

import gcnrt
from gcnrt.graph import graph_of


def chain(device):
    return torch.tensor([[0, 1], [1, 2]], device=device)


def result(graph):
    return gcnrt.aggregate(graph, torch.tensor([1.0, 10, 100], device=graph.device)).tolist()


def test_the_same_tensor_gives_the_same_graph(device):
    index = chain(device)
    assert graph_of(index, (3, 3)) is graph_of(index, (3, 3))
    assert graph_of(index, (4, 4)).num_nodes == 4
    assert result(graph_of(index, (3, 3), flip=True)) == [10, 100, 0]


def test_a_write_in_place_is_noticed(device):
    index, weight = chain(device), torch.ones(2, device=device)
    assert result(graph_of(index, (3, 3), weight)) == [0, 1, 10]
    index[0, 1] = 0
    assert result(graph_of(index, (3, 3), weight)) == [0, 1, 1]
    weight *= 2
    assert result(graph_of(index, (3, 3), weight)) == [0, 2, 2]


def test_on_the_cpu_a_write_through_numpy_is_noticed():
    index, weight = chain("cpu"), torch.ones(2)
    graph_of(index, (3, 3), weight)
    weight.numpy()[:] = 3
    assert result(graph_of(index, (3, 3), weight)) == [0, 3, 30]
    index.numpy()[0, 1] = 0
    assert result(graph_of(index, (3, 3), weight)) == [0, 3, 3]


def test_with_the_cache_off_every_call_builds(device):
    index = chain(device)
    cached = graph_of(index, (3, 3))
    with gcnrt.options(cache=False):
        assert graph_of(index, (3, 3)) is not cached


def test_a_write_that_changes_nothing_rebuilds_nothing(device):
    index, weight = chain(device), torch.ones(2, device=device)
    cached = graph_of(index, (3, 3), weight)
    assert graph_of(index.add_(0), (3, 3), weight.mul_(1)) is cached


def test_new_weights_rebuild_nothing(device):
    index = chain(device)
    first, second = (graph_of(index, (3, 3), torch.rand(2, device=device)) for _ in range(2))
    assert first._structure is second._structure


def test_a_graph_dies_with_its_edge_index_without_the_collector(device):
    index, weight = chain(device), torch.ones(2, device=device)
    graphs = [graph_of(index, (3, 3)), graph_of(index, (3, 3), weight)]
    graphs = [weakref.ref(graph) for graph in graphs + [graph.gcn_norm() for graph in graphs]]
    gc.disable()
    try:
        del index
        assert [graph() for graph in graphs] == [None] * 4
    finally:
        gc.enable()


def count_alive(references):
    return sum(reference() is not None for reference in references)


def test_a_changing_node_count_keeps_few_graphs_and_the_one_in_use(device):
    index, others = chain(device), []
    in_use = graph_of(index, (3, 3))
    for nodes in range(4, 40):
        others.append(weakref.ref(graph_of(index, (nodes, nodes))))
        assert graph_of(index, (3, 3)) is in_use
    assert count_alive(others) == 3


def test_of_many_kept_weights_few_stay_cached(device):
    index, weights = chain(device), [torch.rand(2, device=device) for _ in range(50)]
    assert count_alive([weakref.ref(graph_of(index, (3, 3), weight)) for weight in weights]) == 16


@pytest.mark.parametrize("snapshots, edges, kept", [(300, 10, 128), (40, 40_000, 32)])
def test_of_many_kept_snapshots_the_latest_stay_cached(device, snapshots, edges, kept):
    indices = [torch.randint(9, (2, edges), device=device) for _ in range(snapshots)]
    graphs = [weakref.ref(graph_of(index, (9, 9))) for index in indices]
    assert count_alive(graphs) == count_alive(graphs[-kept:]) == kept


def test_a_hundred_relations_of_unequal_sizes_all_stay_cached(device):
    indices = [torch.randint(9, (2, 300_000 // rank), device=device) for rank in range(1, 101)]
    assert count_alive([weakref.ref(graph_of(index, (9, 9))) for index in indices]) == 100
