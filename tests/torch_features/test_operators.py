"""torch.library.opcheck: each operator's schema, fake tensor rule and gradient registration agree with its kernel."""

import pytest
import torch
from torch.library import opcheck

import gcnrt  # noqa: F401 (defines the operators)
from gcnrt.choice import Choice

operators = torch.ops.gcnrt
SOURCES, TARGETS, EDGES, WIDTH = 7, 5, 20, 3


def learned(device, *shape, dtype=torch.float32):
    return torch.randn(shape, device=device, dtype=dtype, requires_grad=True)


def edges(device, sources=SOURCES):
    return torch.stack([torch.randint(sources, (EDGES,)), torch.randint(TARGETS, (EDGES,))]).to(device)


def assert_passes(operator, *args):
    assert set(opcheck(operator.default, args).values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    ("extras", "norm", "reducer", "transposed", "dtype"),
    [
        ("", "gcn_loops", "sum", False, torch.float32),
        ("weight loop bias", "none", "sum", False, torch.float64),
        ("weight bias", "mean", "sum", True, torch.bfloat16),
        ("weight", "none", "max", False, torch.float32),
        ("", "none", "min", False, torch.float16),
    ],
)
def test_aggregate(device, extras, norm, reducer, transposed, dtype):
    sources = TARGETS if "loop" in extras + norm else SOURCES
    x = learned(device, TARGETS if transposed else sources, WIDTH, dtype=dtype)
    sizes = {"weight": EDGES, "loop": TARGETS, "bias": WIDTH}
    tensors = [learned(device, size, dtype=dtype) if name in extras else None for name, size in sizes.items()]
    graph = edges(device, sources), sources, TARGETS
    assert_passes(operators.aggregate, *graph, x, *tensors, norm, reducer, transposed, *Choice("spmm"))


@pytest.mark.parametrize(("mean", "dtype"), [(False, torch.float32), (True, torch.float16)])
def test_edge_dot(device, mean, dtype):
    ends = (learned(device, nodes, WIDTH, dtype=dtype) for nodes in (SOURCES, TARGETS))
    assert_passes(operators.edge_dot, edges(device), *ends, mean)


@pytest.fixture
def maximum(device):
    """(edge_index, inputs, extremes, weights)"""
    edge_index, x, weight = edges(device), torch.randn(SOURCES, WIDTH, device=device), torch.rand(EDGES, device=device)
    return edge_index, x, gcnrt.aggregate(gcnrt.Graph(edge_index, (SOURCES, TARGETS)), x, weight, "max"), weight


@pytest.mark.parametrize("transposed", [False, True])
def test_aggregate_tied(device, maximum, transposed):
    x = learned(device, TARGETS if transposed else SOURCES, WIDTH)
    assert_passes(operators.aggregate_tied, maximum[0], x, learned(device, EDGES), *maximum[1:], transposed)


def test_edge_dot_tied(device, maximum):
    ends = (learned(device, nodes, WIDTH) for nodes in (SOURCES, TARGETS))
    assert_passes(operators.edge_dot_tied, maximum[0], *ends, *maximum[1:])


def test_first_winner(maximum):
    assert_passes(operators.first_winner, *maximum)
