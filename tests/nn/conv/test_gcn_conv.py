"""GCNConv on examples small enough to work by hand."""

import math

import pytest
import torch
from nn.layer_cases import (
    FEATURES,
    GCN_OF_PATH,
    GCN_OF_REVERSED_PATH,
    PATH,
    adjacency,
    assert_values,
    column,
    edge_list,
    unit_gcn,
)

import gcnrt

TWO_LOOPS = [*PATH, (1, 1), (1, 1)]
EXAMPLES = {
    "default": ({}, PATH, None, GCN_OF_PATH),
    "improved needs weights": ({"improved": True}, PATH, None, GCN_OF_PATH),
    "improved": ({"improved": True}, PATH, [1, 1], [1, 7.0749, 70]),
    "loops collapse to one": ({}, TWO_LOOPS, None, GCN_OF_PATH),
    "the last loop wins": ({}, TWO_LOOPS, [1, 1, 3, 5], [1, 8.7416, 52.8867]),
    "the last loop wins though lighter": ({}, TWO_LOOPS, [1, 1, 5, 3], [1, 8, 53.5355]),
    "a loop keeps its weight": ({"improved": True}, [*PATH, (1, 1)], [1, 1, 1], [1, 5.5, 70.7491]),
    "duplicates count twice": ({}, [(0, 1), *PATH], None, [1, 4.488, 54.0825]),
    "no loops": ({"add_self_loops": False}, PATH, None, [0, 0, 10]),
    "no normalisation": ({"normalize": False}, PATH, None, [0, 1, 10]),
    "one weight for all": ({"normalize": False}, PATH, [2], [0, 2, 20]),
    "reversed flow": ({"flow": "target_to_source"}, PATH, None, GCN_OF_REVERSED_PATH),
    "negative degree": ({}, PATH, [-3, 1], [1, math.nan, math.nan]),
    "negative weight": ({}, PATH, [-0.5, 1], [1, 19.2929, 60]),
    "zero degree": ({}, PATH, [-1, 1], [1, 0, 50]),
    "no edges": ({}, [], None, FEATURES),
}


@pytest.mark.parametrize("options, edges, weight, expected", EXAMPLES.values(), ids=EXAMPLES)
def test_worked_example(device, options, edges, weight, expected):
    weight = weight and torch.tensor(weight, dtype=torch.float32, device=device)
    assert_values(unit_gcn(device, **options)(column(device=device), edge_list(edges, device), weight), expected)


def test_gradient_of_the_features(device):
    x = column(device=device)
    unit_gcn(device)(x, edge_list(device=device)).sum().backward()
    assert_values(x.grad, [1.7071, 1, 0.5])


def weight_gradient(device, edges, weight):
    weight = torch.tensor(weight, dtype=torch.float32, device=device, requires_grad=True)
    unit_gcn(device)(column(device=device), edge_list(edges, device), weight).sum().backward()
    return weight.grad


def test_gradient_of_the_weights(device):
    assert_values(weight_gradient(device, PATH, [1, 1]), [-3.2197, -21.25])


def test_a_dropped_loop_gets_the_gradient_of_the_kept_one(device):
    assert_values(weight_gradient(device, TWO_LOOPS, [1, 1, 3, 5])[2:], [0.0032, 0.0032])


def test_a_zero_degree_spoils_only_its_own_edges_gradient(device):
    assert_values(weight_gradient(device, PATH, [-1, 1]), [math.nan, -25])


def test_improved_counts_with_a_sparse_adjacency(device):
    y = unit_gcn(device, improved=True)(column(device=device), adjacency(edge_list(device=device)))
    assert_values(y, [1, 7.0749, 70])


def test_a_torch_sparse_loop_gets_a_second_one(device):
    y = unit_gcn(device)(column(device=device), adjacency(edge_list([*PATH, (1, 1)], device)))
    assert_values(y, [1, 7.244, 54.0825])


@pytest.mark.parametrize("loops, expected", [(True, [1, 5.7071, 55, 1000]), (False, [0, 0, 10, 0])])
def test_an_isolated_node(device, loops, expected):
    y = unit_gcn(device, add_self_loops=loops)(column([*FEATURES, 1000], device), edge_list(device=device))
    assert_values(y, expected)


def test_transposed_features_and_indices(device):
    layer = gcnrt.nn.GCNConv(2, 2, normalize=False).to(device)
    torch.nn.init.eye_(layer.lin.weight)
    x = torch.tensor([[1.0, 10, 100], [2, 20, 200]], device=device).t()
    assert_values(layer(x, torch.tensor([[0, 1], [1, 2], [0, 2]], device=device).t()), [[0, 0], [1, 2], [11, 22]])


def star(leaves, device):
    return torch.stack([torch.arange(1, leaves + 1), torch.zeros(leaves, dtype=torch.int64)]).to(device)


def test_a_degree_beyond_the_range_of_float16(device):
    y = unit_gcn(device).half()(torch.ones(70_001, 1, dtype=torch.float16, device=device), star(70_000, device))
    assert y[0] == 264.5 and (y[1:] == 1).all()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_sum_that_would_stall_in_half_precision(device, dtype):
    y = unit_gcn(device, normalize=False).to(dtype)(torch.ones(4097, 1, dtype=dtype, device=device), star(4096, device))
    assert y.dtype == dtype and y[0] == 4096


def test_loops_need_normalisation():
    with pytest.raises(ValueError, match="self-loops"):
        gcnrt.nn.GCNConv(1, 1, normalize=False, add_self_loops=True)


def test_a_layer_is_one_autograd_node(device):
    y = gcnrt.nn.GCNConv(1, 4).to(device)(column(device=device), edge_list(device=device))
    assert {type(node).__name__ for node, _ in y.grad_fn.next_functions} == {"AccumulateGrad"}
