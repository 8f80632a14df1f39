"""SAGEConv, GINConv and GraphConv: worked examples, and pairs of features."""

import pytest
import torch
from nn.layer_cases import (
    FEATURES,
    GIN,
    GRAPH,
    PATH,
    SAGE,
    WIDTH,
    Case,
    adjacency,
    assert_same,
    assert_values,
    column,
    each,
    edge_list,
    with_unit_weights,
)
from torch_geometric import EdgeIndex

import gcnrt

INTO_LAST = [(0, 2), (1, 2)]


def unit_sage(device, **options):
    return with_unit_weights(gcnrt.nn.SAGEConv(1, 1, **options), device)


@pytest.mark.parametrize(
    "features, as_csr, expected, gradient",
    [
        ([-5, -5, 9], False, [0, 0, -5], [0.5, 0.5, 0]),
        ([-5, -5, 9], True, [0, 0, -5], [1, 0, 0]),
        ([0, -1, 9], False, [0, 0, 0], [0.5, 0, 0]),
        ([0, -1, 9], True, [0, 0, 0], [1, 0, 0]),
    ],
)
def test_tied_maxima_share_the_gradient_as_in_pyg(device, features, as_csr, expected, gradient):
    x, edges = column(features, device), edge_list(INTO_LAST, device)
    y = unit_sage(device, aggr="max", root_weight=False)(x, adjacency(edges) if as_csr else edges)
    y.sum().backward()
    assert_values(y, expected)
    assert_values(x.grad, gradient)


def test_the_maximum_of_no_neighbours_is_zero(device):
    y = unit_sage(device, aggr="max", root_weight=False)(column([-1, -10, -100], device), edge_list(device=device))
    assert_values(y, [0, -1, -10])


def test_a_matrixs_values_multiply_and_the_count_divides(device):
    adj_t = adjacency(edge_list(INTO_LAST, device), torch.tensor([2.0, 3.0], device=device))
    assert_values(unit_sage(device, root_weight=False)(column(device=device), adj_t), [0, 0, 16])


@pytest.mark.parametrize(
    "targets, size, expected",
    [([1000, 2000], None, [1050.5, 2000]), (None, None, [50.5, 0, 0]), (None, (3, 2), [50.5, 0])],
)
def test_sage_on_a_pair(device, targets, size, expected):
    x = column(device=device), targets and column(targets, device)
    assert_values(unit_sage(device)(x, edge_list([(0, 0), (2, 0)], device), size), expected)


def test_sage_without_edges_is_its_root(device):
    x = column(device=device)
    y = unit_sage(device)(x, edge_list([], device))
    y.sum().backward()
    assert_values(y, FEATURES)
    assert_values(x.grad, [1, 1, 1])


def test_a_loop_is_an_ordinary_edge_for_gin(device):
    layer = gcnrt.nn.GINConv(torch.nn.Identity(), eps=0.5).to(device)
    assert_values(layer(column(device=device), edge_list([*PATH, (1, 1)], device)), [1.5, 26, 160])


def test_making_gin_draws_its_network_again():
    network = with_unit_weights(torch.nn.Linear(3, 3))
    gcnrt.nn.GINConv(network)
    assert (network.weight != 1).all()


def random_pair(device, target_width=WIDTH):
    sources, targets = (
        torch.randn(*shape, dtype=torch.float64, device=device, requires_grad=True)
        for shape in ((9, WIDTH), (5, target_width))
    )
    return sources, targets, torch.stack([torch.randint(9, (20,)), torch.randint(4, (20,))]).to(device)


FORMS = {
    "both": lambda layer, sources, targets, edges: layer((sources, targets), edges),
    "a list, and size": lambda layer, sources, targets, edges: layer([sources, targets], edges, size=(9, 5)),
    "sources only": lambda layer, sources, targets, edges: layer((sources, None), edges),
    "sources and size": lambda layer, sources, targets, edges: layer((sources, None), edges, size=(9, 5)),
    "EdgeIndex": lambda layer, sources, targets, edges: layer((sources, None), EdgeIndex(edges, sparse_size=(9, 5))),
    "matrix": lambda layer, sources, targets, edges: layer(
        (sources, targets), adjacency(edges, counts=(9, 5)).double()
    ),
}


@each([SAGE, SAGE.using(project=True), GIN, GRAPH])
@pytest.mark.parametrize("form", FORMS)
def test_pairs_match_pyg(device, case, form):
    sources, targets, edges = random_pair(device)
    assert_same(*case.pair(device), lambda layer: FORMS[form](layer, sources, targets, edges), sources, targets)


@each([Case("SAGEConv", ((WIDTH, 3), 4)), Case("GraphConv", ((WIDTH, 3), 8))])
def test_targets_may_have_their_own_width(device, case):
    sources, targets, edges = random_pair(device, target_width=3)
    assert_same(*case.pair(device), lambda layer: layer((sources, targets), edges), sources, targets)


@each([SAGE, SAGE.using(project=True), GIN, GRAPH])
def test_a_pair_with_the_flow_reversed_is_left_to_pyg(device, case):
    first, second = (torch.randn(5, WIDTH, dtype=torch.float64, device=device, requires_grad=True) for _ in range(2))
    edges = torch.randint(5, (2, 12), device=device)
    layers = case.using(flow="target_to_source").pair(device)
    assert_same(*layers, lambda layer: layer((first, second), edges), first, second, falls_back=True)


@each([SAGE, GIN, GRAPH, SAGE.using(aggr="std")])
def test_a_bipartite_graph_gives_the_number_of_targets(device, case):
    sources, _, edges = random_pair(device)
    ours, theirs = case.pair(device)
    torch.testing.assert_close(
        ours((sources, None), gcnrt.Graph(edges, (9, 5))), theirs((sources, None), edges, size=(9, 5))
    )
