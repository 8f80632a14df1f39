"""Common subexpressions, and the passes that take work off the edges."""

import pytest
import torch
import torch.nn.functional as F
from functions import after, arguments, compiled, learned
from torch import nn


def test_what_both_ends_compute_alike_is_computed_once():
    w = learned(6, 6)
    description = compiled(lambda edges: torch.sigmoid(edges.src["h"] @ w + edges.dst["h"] @ w), weights=[w])
    assert after(description).count("linear") == 1


def test_the_ends_of_a_bipartite_graph_are_not_merged():
    w, (graph, ndata, edata) = learned(6, 6), arguments()
    call = graph, (ndata, {"h": learned(*ndata["h"].shape)}), edata
    description = compiled(lambda edges: torch.sigmoid(edges.src["h"] @ w + edges.dst["h"] @ w), weights=[w], call=call)
    assert after(description).count("linear") == 2


def test_dead_code_is_dropped_even_if_it_could_not_be_compiled():
    def reduce(m, nodes):
        m.sort(1)
        return m.sum(1)

    description = compiled(lambda edges: {"m": edges.src["h"], "unread": edges.dst["h"].cosh()}, reduce)
    assert "cosh" not in description and "sort" not in description


def test_a_concatenation_is_split_under_a_linear_map():
    linear = nn.Linear(18, 4).double()

    def message(edges):
        return linear(torch.cat([edges.dst["h"], edges.data["e"], edges.src["h"]], 1)).tanh()

    description = compiled(message, weights=linear.parameters())
    assert "cat" not in after(description) and "broadcast" not in after(description)


def test_a_concatenation_is_split_under_a_dot_product():
    a = learned(12)
    description = compiled(lambda edges: (torch.cat([edges.src["h"], edges.dst["h"]], 1) * a).sum(1), weights=[a])
    assert description.edge_bytes_after == 0


def test_edge_conv_multiplies_the_targets_half_at_the_nodes(device):
    mlp = nn.Sequential(nn.Linear(12, 8), nn.ReLU(inplace=True), nn.Linear(8, 5)).to(device, torch.float64)
    description = compiled(
        lambda edges: mlp(torch.cat([edges.dst["h"], edges.src["h"] - edges.dst["h"]], -1)),
        lambda m, _: m.amax(1),
        weights=mlp.parameters(),
        call=arguments(device),
    )
    assert description.edge_bytes_after == 8 * (6 + 8 + 8 + 5)


@pytest.mark.parametrize("how", ["sum", "mean"])
def test_a_linear_map_of_scaled_sources_is_taken_at_the_nodes(how):
    linear = nn.Linear(6, 9, bias=False).double()
    description = compiled(
        lambda edges: linear(edges.src["h"] * edges.data["w"]),
        lambda m, _: getattr(m, how)(1),
        weights=linear.parameters(),
    )
    assert description.edge_bytes_after == 0


@pytest.mark.parametrize("how", ["sum", "mean", "amax", "amin"])
def test_a_difference_of_the_ends_is_never_written_out(how):
    description = compiled(lambda edges: edges.dst["h"] - edges.src["h"], lambda m, _: getattr(m, how)(1))
    assert description.edge_bytes_after == 0


@pytest.mark.parametrize("how", ["sum", "mean"])
def test_a_targets_factors_wait_for_the_sum(how):
    description = compiled(
        lambda edges: edges.dst["n"] * edges.src["h"] * edges.data["w"] / edges.dst["h"] / 3,
        lambda m, _: getattr(m, how)(1),
    )
    assert description.edge_bytes_after == 0


@pytest.mark.parametrize(
    "draw",
    [lambda x: F.dropout(x, 0.5), lambda x: x * torch.rand_like(x), lambda x: x * torch.rand(len(x), 1)],
    ids=["dropout", "rand_like", "rand"],
)
def test_random_operations_stay_on_the_edges_and_apart(draw):
    description = compiled(lambda edges: draw(edges.src["h"]) - draw(edges.src["h"]))
    assert sum("cannot move" in each for each in description.unfused) == 2


@pytest.mark.parametrize(
    "mix",
    [
        lambda x: x - x.mean(0),
        lambda x: x.softmax(0),
        lambda x: x.flip(0),
        lambda x: x @ x.T @ x,
        lambda x: x / x.norm(),
    ],
    ids=["mean", "softmax", "flip", "gram", "norm"],
)
def test_an_operation_that_mixes_rows_does_not_move(mix):
    assert compiled(lambda edges: mix(edges.src["h"])).edge_bytes_after > 0


def test_a_batch_norm_counts_each_edge_while_training_and_moves_when_not():
    norm, (graph, ndata, edata) = nn.BatchNorm1d(6, momentum=1.0).double(), arguments()
    assert compiled(lambda edges: norm(edges.src["h"]), call=(graph, ndata, edata)).edge_bytes_after > 0
    assert norm.num_batches_tracked == 2  # One call of the layer and one of the interpreter.
    torch.testing.assert_close(norm.running_mean, ndata["h"][graph.edges()[0][0]].mean(0))
    norm.eval()
    assert compiled(lambda edges: norm(edges.src["h"])).edge_bytes_after == 0


@pytest.mark.parametrize(
    "reduce",
    [lambda m: m.sum(1) / m.shape[1], lambda m: (m * (m.size(1) + 1) ** -0.5).sum(1), lambda m: m.shape[1] - m.amax(1)],
    ids=["mean", "root", "difference"],
)
def test_the_mailboxs_length_is_each_nodes_degree(reduce):
    assert "degree" in after(compiled(lambda edges: edges.src["h"], lambda m, _: reduce(m)))


def test_a_node_without_messages_reduces_to_zeros_whatever_reduce_adds():
    bias = learned(6)
    assert "masked" in after(compiled(lambda edges: edges.src["h"], lambda m, _: m.sum(1) + bias, weights=[bias]))
    assert "masked" not in after(compiled(lambda edges: edges.src["h"], lambda m, _: m.sum(1).relu() * 2))


def test_zero_over_zero_at_a_node_without_messages_reaches_no_gradient(device):
    w = learned(6, 6, device=device)
    compiled(
        lambda edges: edges.src["h"], lambda m, _: m.sum(1) / m.abs().sum(1) @ w, weights=[w], call=arguments(device)
    )


@pytest.mark.parametrize(
    "message",
    [
        lambda edges, w: (edges.src["h"] @ w) * edges.src["out"] ** -0.5 * edges.dst["in"] ** -0.5,
        lambda edges, w: (edges.src["h"] * edges.src["out"].log()) @ w / edges.dst["in"],
        lambda edges, w: (edges.src["h"] @ w).tanh() * edges.dst["norm"] + edges.dst["norm"],
        lambda edges, w: edges.src["h"] @ w / (edges.dst["h"] * edges.dst["in"]) + edges.src["h"],
    ],
    ids=["power", "log", "given", "quotient"],
)
def test_infinite_factors_at_unused_nodes_do_no_harm(device, message):
    w, (graph, ndata, edata) = learned(6, 6, device=device), arguments(device)
    for key, ends in zip(("out", "in"), graph.edges()[0], strict=True):
        ndata[key] = ends.bincount(minlength=graph.num_nodes).double()[:, None]
    ndata["norm"] = 1 / ndata["in"]
    description = compiled(lambda edges: message(edges, w), weights=[w], call=(graph, ndata, edata))
    assert "stand_in" in after(description)
