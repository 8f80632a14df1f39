"""The Graph of a raw edge_index is built once, and is never stale."""

import gc
import weakref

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


def test_with_the_cache_off_even_a_hidden_write_is_seen(device):
    index = chain(device)
    graph_of(index, (3, 3))
    index.data[0, 1] = 0
    with gcnrt.options(cache=False):
        assert result(graph_of(index, (3, 3))) == [0, 1, 1]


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
