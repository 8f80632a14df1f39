"""A Graph in place of `edge_index`, and input that cannot be right."""

import pytest
import torch
from nn.layer_cases import (
    EDGEWISE,
    GAT,
    GCN,
    GCN_OF_PATH,
    GRAPH,
    LAYERS,
    LG,
    NODES,
    SAGE,
    assert_same,
    assert_values,
    column,
    each,
    edge_list,
    random_inputs,
    unit_gcn,
)
from torch_geometric import EdgeIndex

import gcnrt


@each([*LAYERS, *EDGEWISE, *(case.using(flow="target_to_source") for case in (GCN, SAGE, GAT))])
@pytest.mark.parametrize("falls_back", [False, True])
@pytest.mark.parametrize("own, given", [(False, False), (True, False), (False, True), (True, True)])
def test_a_graph_stands_for_its_edges_and_weights(device, case, falls_back, own, given):
    x, edge_index, weight = random_inputs(device)
    ours, theirs = case.pair(device)
    if falls_back:
        ours.register_message_forward_hook(lambda *_: None)
    y = case.call(ours, x, gcnrt.Graph(edge_index, NODES, weight if own else None), weight if given else None)
    torch.testing.assert_close(y, case.call(theirs, x, edge_index, weight ** (own + given) if own or given else None))
    assert gcnrt.report(ours)[0].falls_back == falls_back


@each([GCN, GCN.using(normalize=False), GCN.using(aggr="max"), GRAPH, LG])
@pytest.mark.parametrize(
    "dtype, narrow, falls_back",
    [
        (torch.float16, torch.float16, False),
        (torch.float32, torch.float16, False),
        (torch.float32, torch.float16, True),
        (torch.float16, torch.int16, False),
    ],
    ids=str,
)
def test_a_product_of_narrow_weights_neither_overflows_nor_widens_the_result(device, case, dtype, narrow, falls_back):
    x, edge_index, weight = random_inputs(device)
    x, weight = (x / 1000).to(dtype), (300 * weight).to(narrow)
    ours, theirs = case.pair(device, dtype)
    if falls_back:
        ours.register_message_forward_hook(lambda *_: None)
    y = ours(x, gcnrt.Graph(edge_index, NODES, weight), weight)
    exact = theirs.double()(x.double(), edge_index, weight.double().square())
    assert y.dtype == dtype and (y - exact).norm() <= 4 * torch.finfo(dtype).eps * exact.norm()


@each([GCN.using(normalize=False), GCN, GCN.using(normalize=False, flow="target_to_source"), GRAPH, SAGE])
def test_a_normalised_graph_stands_for_its_edges_with_their_loops(device, case):
    x, edge_index, _ = random_inputs(device, torch.float32)
    graph = gcnrt.Graph(edge_index, NODES).gcn_norm()
    ours, theirs = case.pair(device, torch.float32)
    torch.testing.assert_close(ours(x, graph), case.call(theirs, x, *graph.edges()))


@each(LAYERS + EDGEWISE)
@pytest.mark.parametrize(
    "edge, index", [((NODES, 1), NODES), ((0, NODES), NODES), ((-1, 1), -1), ((0, -1), -1), ((99, 99), 99)]
)
def test_a_bad_index_is_named_and_the_next_call_works(device, case, edge, index):
    x, edge_index, _ = random_inputs(device)
    ours, theirs = case.pair(device)
    with pytest.raises(IndexError, match=f"is {index}, .* {NODES} nodes"):
        case.call(ours, x, edge_list([edge], device))
    torch.testing.assert_close(case.call(ours, x, edge_index), case.call(theirs, x, edge_index))


MISTAKES = {
    "float indices": (lambda x, edges: (x, edges.float()), ValueError, "float32"),
    "three rows": (lambda x, edges: (x, torch.cat([edges, edges[:1]])), ValueError, r"shape \[3, "),
    "transposed indices": (lambda x, edges: (x, edges.t()), ValueError, r"\.t\(\)"),
    "feature width": (lambda x, edges: (x[:, :2], edges), RuntimeError, "12x2"),
    "feature type": (lambda x, edges: (x.float(), edges), RuntimeError, "(?i)float"),
    "a graph of fewer nodes": (lambda x, edges: (x, gcnrt.Graph(edges)), ValueError, "num_nodes"),
}


@each([GCN, SAGE, GRAPH])
@pytest.mark.parametrize("spoil, error, message", MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_named(device, case, spoil, error, message):
    with pytest.raises(error, match=message):
        case.build(device=device)(*spoil(*random_inputs(device)[:2]))


@pytest.mark.parametrize("normalize, count", [(True, 1), (True, 3), (False, 3)])
def test_weights_of_the_wrong_length(device, normalize, count):
    with pytest.raises(ValueError, match=rf"edge_weight has shape \[{count}\], but the graph has 2 edges"):
        unit_gcn(device, normalize=normalize)(
            column(device=device), edge_list(device=device), torch.ones(count, device=device)
        )


def test_gcn_refuses_a_pair_of_features():
    with pytest.raises(ValueError, match="bipartite"):
        unit_gcn()((column(), column()), edge_list())


def test_size_must_agree_with_the_features():
    x, edge_index, _ = random_inputs()
    with pytest.raises(ValueError, match=f"{NODES} rows, but `size` or the graph says 20"):
        SAGE.build()(x, edge_index, size=(NODES, 20))


@pytest.mark.gpu
def test_features_and_edges_on_different_devices():
    with pytest.raises(RuntimeError, match="cuda:0.*cpu"):
        unit_gcn("cuda")(column(device="cuda"), edge_list())
    assert_values(unit_gcn("cuda")(column(device="cuda"), edge_list(device="cuda")), GCN_OF_PATH)


@pytest.mark.parametrize("convert", [torch.Tensor.tolist, torch.Tensor.numpy])
def test_weights_that_are_no_tensor_are_read_on_each_call(device, convert):
    x, edge_index, weight = random_inputs(device, torch.float32)
    (ours, theirs), given = GCN.pair(device, torch.float32), convert(weight.cpu().clone())
    for _ in range(2):
        torch.testing.assert_close(ours(x, edge_index, given), theirs(x, edge_index, weight))
        given[0] = weight[0] = 9


@pytest.mark.parametrize("options", [{"aggr": "max"}, {"flow": "target_to_source"}], ids=str)
def test_graph_conv_follows_pyg_on_a_sorted_edge_index(options):
    (x, edges, _), case = random_inputs(dtype=torch.float32), GRAPH.using(**options)
    x, edges = x.round().requires_grad_(), EdgeIndex(edges, sparse_size=(NODES, NODES)).sort_by("col")[0]
    assert_same(*case.pair(dtype=x.dtype), lambda layer: layer(x, edges), x, falls_back=True)
