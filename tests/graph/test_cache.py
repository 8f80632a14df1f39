"""The Graph of a raw edge_index is built once, and is never stale."""

import gc
import weakref

import pytest
import torch

import gcnrt
from gcnrt.choice import Choice
from gcnrt.graph import graph_of
from gcnrt.graph.identity import IdentityCache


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


def test_equal_tensors_share_their_plans_until_one_changes(device):
    indices = [chain(device) for _ in range(3)]
    graphs = [graph_of(index, (3, 3)) for index in indices]
    assert graphs[0]._structure is graphs[1]._structure is graphs[2]._structure
    assert graph_of(chain(device), (4, 3))._structure is not graphs[0]._structure
    indices[1][0, 1] = 0
    assert [result(graph_of(index, (3, 3))) for index in indices] == [[0, 1, 10], [0, 1, 1], [0, 1, 10]]


def builds_in(call):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        call()
    return sum(event.name == "gcnrt::build" for event in profile.events())


def test_equal_edges_that_keep_coming_are_not_built_again(device):
    index = torch.randint(90, (2, 41), device=device)
    builds = [builds_in(lambda each=each: graph_of(each, (90, 90))) for each in (index, index + 0, index + 0)]
    assert builds == [1, 1, 0]


def test_an_operator_uses_the_plans_of_a_layers_graph_and_keeps_its_own(device):
    index, x = torch.randint(90, (2, 43), device=device), torch.ones(90, 1, device=device)

    def operate(edges):
        return lambda: torch.ops.gcnrt.aggregate(
            edges + 0, 90, 90, x, None, None, None, "none", "sum", False, *Choice()
        )

    graph_of(index, (90, 90))
    assert [builds_in(operate(edges)) for edges in (index, index.flip(0), index.flip(0))] == [0, 1, 0]


def test_the_collector_frees_a_cycle_through_a_cache():
    owner, value = torch.zeros(1), torch.zeros(1)
    value.cache, reference = IdentityCache(), weakref.ref(value)
    value.cache.put(owner, (), None, value)
    del value
    gc.collect()
    assert reference() is None


def test_an_owner_may_take_another_of_its_caches_with_it():
    owner, value, outer, inner = torch.zeros(1), torch.zeros(1), IdentityCache(), IdentityCache()
    inner.put(owner, (), None, value)
    outer.put(owner, (), None, inner)
    reference = weakref.ref(value)
    del value, inner, owner
    assert reference() is None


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
