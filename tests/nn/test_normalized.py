"""`cached=True` behaves as PyG's, and without it nothing goes stale."""

import copy
import pickle

import pytest
import torch
from nn.layer_cases import (
    APPNP,
    GCN,
    GCN2,
    GCN_OF_PATH,
    GCN_OF_REVERSED_PATH,
    LAYERS,
    SG,
    assert_values,
    column,
    each,
    edge_list,
    random_inputs,
    unit_gcn,
    with_unit_weights,
)

import gcnrt
from gcnrt.graph.identity import tally

REVERSED_PATH = [(1, 0), (2, 1)]
CACHING = [case.using(cached=True) for case in (GCN, APPNP, SG, GCN2)]


@pytest.fixture
def warm(device):
    """A layer that has cached the path."""
    layer = unit_gcn(device, cached=True)
    layer(column(device=device), edge_list(device=device))
    return layer


def on_reversed_path(layer, device):
    return layer(column(device=device), edge_list(REVERSED_PATH, device))


def test_later_graphs_are_ignored_until_a_reset(device, warm):
    assert_values(on_reversed_path(warm, device), GCN_OF_PATH)
    warm.reset_parameters()
    assert_values(on_reversed_path(with_unit_weights(warm, device), device), GCN_OF_REVERSED_PATH)


def test_clearing_pygs_attribute_clears_the_cache(device, warm):
    warm._cached_edge_index = None
    assert_values(on_reversed_path(warm, device), GCN_OF_REVERSED_PATH)


def test_fewer_nodes_than_were_cached_is_an_index_error(device, warm):
    with pytest.raises(IndexError, match="2 rows.*3 nodes"):
        warm(column([1, 10], device), edge_list([(0, 1)], device))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_a_copy_carries_the_cached_graph(device, warm, duplicate):
    assert_values(on_reversed_path(duplicate(warm), device), GCN_OF_PATH)


def test_the_state_dict_does_not(warm):
    assert list(warm.state_dict()) == ["lin.weight"]


def test_cached_learned_weights_fail_loudly_on_the_second_backward(device):
    layer, edges = unit_gcn(device, cached=True), edge_list(device=device)
    weight = torch.ones(2, device=device, requires_grad=True)
    layer(column(device=device), edges, weight).sum().backward()
    with pytest.raises(RuntimeError, match="second time"):
        layer(column(device=device), edges, weight).sum().backward()


@pytest.mark.parametrize("cached, expected", [(False, GCN_OF_REVERSED_PATH), (True, GCN_OF_PATH)])
@pytest.mark.parametrize("compiled", [False, True])
def test_edges_overwritten_in_place(device, cached, expected, compiled):
    torch.compiler.reset()
    layer, x, edges = unit_gcn(device, cached=cached), column(device=device), edge_list(device=device)
    run = torch.compile(layer, backend="aot_eager", fullgraph=True) if compiled else layer
    run(x, edges)
    edges.copy_(edge_list(REVERSED_PATH))
    assert_values(run(x, edges), expected)


def test_weights_overwritten_in_place_are_seen(device):
    layer, x, edges = unit_gcn(device), column(device=device), edge_list(device=device)
    weight = torch.full((2,), 5.0, device=device)
    layer(x, edges, weight)
    assert_values(layer(x, edges, weight.fill_(1)), GCN_OF_PATH)


@each(CACHING)
def test_every_caching_layer_ignores_what_pygs_ignores(device, case):
    first, second = random_inputs(device), random_inputs(device)
    ours, theirs = ([case.call(layer, *first), case.call(layer, *second)] for layer in case.pair(device))
    torch.testing.assert_close(ours, theirs)


@each([case.using(cached=True) for case in (GCN, APPNP, GCN2, GCN.using(flow="target_to_source"))])
def test_pygs_code_and_the_kernels_share_the_cache(device, case):
    x, edge_index, weight = random_inputs(device)
    layer = case.build(device=device)
    expected = case.call(layer, x, edge_index, weight)
    with layer.register_message_forward_hook(lambda *_: None):
        torch.testing.assert_close(case.call(layer, x, edge_index[:, :1]), expected)
    torch.testing.assert_close(case.call(layer, x, edge_index[:, :1]), expected)
    assert not gcnrt.report(layer)[0].falls_back


def test_pygs_code_finds_the_cache_in_its_own_order(device):
    x, edge_index, _ = random_inputs(device)
    layers = GCN.using(cached=True).pair(device)
    for layer in layers:
        layer(x, edge_index)
        layer.register_message_forward_hook(lambda *_: None)
        layer(x, edge_index)
    torch.testing.assert_close(*(layer._cached_edge_index for layer in layers))


def test_what_inference_mode_cached_serves_training(device):
    layer, x, edges = unit_gcn(device, cached=True), column(device=device), edge_list(device=device)
    with torch.inference_mode():
        layer(x, edges, torch.ones(2, device=device))
    layer(x, edges).sum().backward()
    assert_values(x.grad, [1.7071, 1, 0.5])


@each(LAYERS)
def test_a_second_layer_on_the_same_tensors_builds_nothing(device, case):
    inputs = random_inputs(device)
    case.call(case.build(device=device), *inputs)
    misses = tally.misses
    case.call(case.build(device=device), *inputs)
    assert tally.misses == misses
