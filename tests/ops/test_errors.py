"""Bad input raises an error that names the value, and the next valid call works."""

import pytest
import torch

import gcnrt


@pytest.fixture
def graph(device):
    graph = gcnrt.Graph(torch.tensor([[0, 1], [1, 2]], device=device))
    yield graph
    assert gcnrt.aggregate(graph, torch.tensor([1.0, 10, 100], device=device)).tolist() == [0, 1, 10]


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"kernel": "fastest"}, ValueError, "'fastest'"),
        ({"reduce": "median"}, ValueError, "'median'"),
        ({"group_size": 0}, ValueError, "group_size is 0"),
        ({"group_size": 2.5}, TypeError, "group_size is 2.5"),
        ({"threads_per_block": 33}, ValueError, "threads_per_block is 33"),
        ({"threads_per_block": 2048}, ValueError, "threads_per_block is 2048"),
        ({"edge_weight": [1.0, 2.0, 3.0]}, ValueError, r"\[3\].* 2 edges"),
        ({"edge_weight": "mean"}, TypeError, "reduce="),
        ({"kernel": "sag_push", "reduce": "max"}, ValueError, "'sag_push' computes only sums"),
        ({"kernel": "spmm_tc", "reduce": "min"}, ValueError, "'spmm_tc' computes only sums"),
    ],
)
def test_an_impossible_option_is_named(graph, arguments, error, words):
    with pytest.raises(error, match=words):
        gcnrt.aggregate(graph, torch.ones(3, 4, device=graph.device), **arguments)


@pytest.mark.parametrize(
    ("shape", "dtype", "error", "words"),
    [
        ((2, 4), torch.float32, IndexError, "2 rows.* 3 nodes"),
        ((5, 4), torch.float32, ValueError, "5 rows.* 3 nodes"),
        ((), torch.float32, ValueError, "scalar"),
        ((3, 4), torch.int64, TypeError, "torch.int64"),
        ((3, 2**20 + 1), torch.float16, ValueError, "1048577 columns"),
    ],
)
def test_unfit_features_are_named(graph, shape, dtype, error, words):
    with pytest.raises(error, match=words):
        gcnrt.aggregate(graph, torch.ones(shape, dtype=dtype, device=graph.device))


def test_tensor_cores_refuse_float64(graph):
    with pytest.raises(ValueError, match="float64"):
        gcnrt.aggregate(graph, torch.ones(3, 4, dtype=torch.float64, device=graph.device), kernel="spmm_tc")


def test_cusparse_refuses_the_cpu():
    with pytest.raises(ValueError, match="only on a GPU"):
        gcnrt.aggregate(gcnrt.Graph([[0], [1]]), torch.ones(2, 4), kernel="cusparse")


def test_an_edge_index_in_place_of_a_graph_is_refused():
    with pytest.raises(TypeError, match=r"gcnrt\.Graph\(edge_index\)"):
        gcnrt.aggregate(torch.tensor([[0], [1]]), torch.ones(2, 4))


@pytest.mark.gpu
def test_atomics_are_refused_in_deterministic_mode():
    graph = gcnrt.Graph(torch.tensor([[0], [1]], device="cuda"))
    torch.use_deterministic_algorithms(True)
    try:
        with pytest.raises(ValueError, match="deterministic"):
            gcnrt.aggregate(graph, torch.ones(2, 4, device="cuda"), kernel="sag_push")
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.gpu
def test_both_devices_are_named():
    with pytest.raises(RuntimeError, match=r"x is on cuda:0, but the graph is on cpu"):
        gcnrt.aggregate(gcnrt.Graph([[0], [1]]), torch.ones(2, 4, device="cuda"))


@pytest.mark.parametrize(
    ("position", "value", "words"),
    [
        (3, torch.ones(1, 4), "1 rows"),
        (4, torch.ones(3), "edge_weight"),
        (6, torch.ones(3), "bias"),
        (7, "gin", "'gin'"),
        (12, 7, "is 7"),
    ],
)
def test_the_raw_operator_checks_its_arguments_too(position, value, words):
    arguments = [
        torch.tensor([[0], [1]]),
        2,
        2,
        torch.ones(2, 4),
        None,
        None,
        None,
        "none",
        "sum",
        False,
        "auto",
        0,
        0,
        False,
        False,
    ]
    arguments[position] = value
    with pytest.raises((ValueError, IndexError), match=words):
        torch.ops.gcnrt.aggregate(*arguments)


def test_a_write_to_a_calls_weights_before_the_backward_pass_is_noticed(graph):
    x, weight = torch.ones(3, 4, device=graph.device, requires_grad=True), torch.ones(2, device=graph.device)
    y = gcnrt.aggregate(graph, x, weight)
    weight.fill_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()
