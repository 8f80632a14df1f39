import gc
import weakref

import pytest
import torch
from reference import DTYPES, assert_as_accurate_as_torch
from typed_reference import assert_all_close, per_edge, per_row, typed_graph, with_gradients

import gcnrt
from gcnrt._native import C
from gcnrt.graph.relations import pairs_of
from gcnrt.ops import project_pairs
from gcnrt.ops.typed import aggregate_typed, explain_typed

WAYS = [(reduce, side) for reduce in ("sum", "mean") for side in ("source", "target")]


@pytest.mark.parametrize(("reduce", "side"), [*WAYS, ("max", "auto"), ("min", "auto")])
@pytest.mark.parametrize("per_relation", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_matches_a_product_for_each_edge(device, reduce, side, per_relation, weighted):
    given, types, graph = typed_graph(device)
    inputs = torch.randn(23, 6), torch.randn(5, 2, 3, 4), *([torch.rand(150)] if weighted else [])
    options = {"reduce": reduce, "per_relation": per_relation}
    ours = with_gradients(lambda *each: aggregate_typed(graph, *each, **options, side=side), *inputs, device=device)
    assert_all_close(ours, with_gradients(lambda *each: per_edge(given, types, *each, **options), *inputs))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("side", ["source", "target"])
def test_is_as_accurate_as_torch(device, dtype, side):
    given, types, graph = typed_graph(device, 200, 150, 3000)
    inputs = torch.randn(200, 9).to(dtype), torch.randn(5, 9, 7).to(dtype)
    ours = with_gradients(lambda x, w: aggregate_typed(graph, x, w, side=side), *inputs, device=device, dtype=dtype)
    torchs = with_gradients(lambda x, w: per_edge(given, types, x, w), *inputs, dtype=dtype)
    exact = with_gradients(lambda x, w: per_edge(given, types, x, w), *inputs)
    for each in zip(ours, torchs, exact, strict=True):
        assert_as_accurate_as_torch(*each)


def test_the_graphs_own_weights_multiply_the_given_ones(device):
    own, factor, x, weight = (torch.rand(shape).double() for shape in (150, 150, (23, 3), (5, 3, 4)))
    given, types, graph = typed_graph(device, weight=own)
    y = aggregate_typed(graph, x.to(device), weight.to(device), factor.to(device))
    torch.testing.assert_close(y.cpu(), per_edge(given, types, x, weight, own * factor))


def test_gcn_weights_serve_but_their_loops_are_refused(device):
    given, types, graph = typed_graph(device, 17, 17)
    x, weight, degrees = torch.randn(17, 3), torch.randn(5, 3, 4), given.index[1].bincount(minlength=17)
    shares = degrees[given.index].prod(0).pow(-0.5).nan_to_num(posinf=0)
    y = aggregate_typed(graph.gcn_norm(add_self_loops=False), x.to(device), weight.to(device))
    torch.testing.assert_close(y.cpu(), per_edge(given, types, x, weight, shares))
    with pytest.raises(ValueError, match="add_self_loops=False"):
        aggregate_typed(graph.gcn_norm(), x.to(device), weight.to(device))


@pytest.mark.parametrize(("reduce", "side"), WAYS)
@pytest.mark.parametrize("nodes", [0, 4])
def test_no_edges_give_zeros(device, reduce, side, nodes):
    graph = typed_graph(device, nodes, nodes, 0)[2]
    inputs = torch.randn(nodes, 3), torch.randn(5, 3, 2)
    ours = with_gradients(lambda x, w: aggregate_typed(graph, x, w, None, reduce, side=side), *inputs, device=device)
    assert_all_close(ours, [torch.zeros(shape).double() for shape in ((nodes, 2), (nodes, 3), (5, 3, 2))])


@pytest.mark.parametrize("side", ["source", "target"])
def test_pairs_are_the_distinct_ends_and_keep_the_edges_in_order(device, side):
    given, types, graph = typed_graph(device)
    pairs, end = pairs_of(graph, side), ["source", "target"].index(side)
    ends, found = list(zip(types.tolist(), given.index[end].tolist(), strict=True)), pairs.graph.edges()[0].cpu()
    listed = list(zip(pairs.types.tolist(), pairs.nodes.tolist(), strict=True))
    assert listed == sorted(set(ends))
    assert [listed[pair] for pair in found[end]] == ends
    assert torch.equal(found[1 - end], given.index[1 - end])
    assert pairs_of(graph, side) is pairs


@pytest.mark.parametrize(("side", "nodes"), [("source", 23), ("target", 17)])
def test_project_pairs_by_head(device, side, nodes):
    pairs, inputs = pairs_of(typed_graph(device)[2], side), (torch.randn(nodes, 2, 3), torch.randn(5, 2, 3, 4))
    ours = with_gradients(lambda x, w: project_pairs(pairs, x, w), *inputs, device=device)
    assert_all_close(ours, with_gradients(lambda x, w: per_row(x[pairs.nodes.cpu()], w, pairs.types.cpu()), *inputs))


def test_pairs_die_with_their_graph_without_the_collector(device):
    graph = typed_graph(device)[2]
    aggregate_typed(graph, torch.ones(23, 3, device=device), torch.ones(5, 3, 2, device=device), reduce="mean")
    gc.disable()
    try:
        pairs = [weakref.ref(pairs_of(graph, side)) for side in ("source", "target")]
        del graph
        assert [each() for each in pairs] == [None, None]
    finally:
        gc.enable()


@pytest.mark.parametrize(("hub", "kernel"), [(0, "source_pairs"), (1, "target_pairs")])
def test_the_side_with_fewer_pairs_is_chosen(device, hub, kernel):
    edge_index = torch.arange(500, device=device).repeat(2, 1)
    edge_index[hub] = 0
    decision = explain_typed(gcnrt.Graph(edge_index, edge_type=edge_index.sum(0) % 3), 32, 32)
    assert decision.kernel == kernel
    assert "each of the 3 distinct" in decision.reason
    assert "the other side has 500" in decision.reason
    assert decision.candidates[0].estimated_us < decision.candidates[1].estimated_us


@pytest.mark.parametrize(("widths", "at_targets"), [((4, 256), True), ((256, 4), False)])
def test_on_a_gpu_narrow_rows_on_many_edges_outweigh_a_few_more_pairs(widths, at_targets):
    gpu = C.Device()
    gpu.is_gpu, gpu.processors, gpu.cycles_per_us, gpu.memory_bytes_per_us = True, 132, 1980, 3.35e6
    pairs = (10_000, 12_000) if at_targets else (12_000, 10_000)
    chosen, _, reason = C.choose_typed_side(5_000_000, pairs, (1, *widths), torch.float32, gpu)
    assert chosen == at_targets
    assert "carry 4 columns and not 256" in reason


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"weight": torch.ones(4, 3, 2)}, IndexError, r"edge_type\[\d+\] is 4, but there are 4 relations"),
        ({"x": torch.ones(22, 3)}, IndexError, "x has 22 rows, but the graph has 23"),
        ({"x": torch.ones(24, 3)}, ValueError, "x has 24 rows"),
        ({"edge_weight": torch.ones(3)}, ValueError, "150 edges"),
        ({"reduce": "median"}, ValueError, "one of sum, mean"),
        ({"reduce": "max", "side": "target"}, ValueError, "one of auto, source$"),
        ({"graph": torch.ones(2, 3)}, TypeError, "must be a gcnrt.Graph"),
        ({"graph": gcnrt.Graph([[0], [22]])}, ValueError, "has no edge types"),
    ],
)
def test_bad_input_is_named(change, error, message):
    given = {"graph": typed_graph("cpu")[2], "x": torch.ones(23, 3), "weight": torch.ones(5, 3, 2)}
    with pytest.raises(error, match=message):
        aggregate_typed(**given | change)
