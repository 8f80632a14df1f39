"""The passes that choose primitives."""

from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from functions import after, arguments, assert_matches_interpreter, awkward_graph, compiled, layer_of, learned
from torch.utils._pytree import tree_leaves

import gcnrt
from examples.functions import cgat, gat, gcn, hgt, rgcn
from gcnrt.compiler.runtime import rows


def by_type(x, matrices):
    return torch.bmm(x.unsqueeze(1), matrices).squeeze(1)


def by_head(x):
    return x.view(-1, 2, 3)


def dot(a, b):
    return (a * b).sum(-1, keepdim=True)


def attend(m, nodes):
    return (nodes.mailbox["score"].softmax(1) * m).sum(1)


# (the score, then the message), of the edges, their source, target and edge features, and a [12, 6] weight
ATTENTION = {
    "additive": lambda _, s, d, e, w: (F.leaky_relu(torch.cat([s, d], 1) @ w[:, :1], 0.1), s),
    "additive with a difference": lambda _, s, d, e, w: ((dot(s, w[0]) - dot(d, w[1])).relu(), s),
    "gatv2": lambda _, s, d, e, w: (dot(by_head(F.leaky_relu(s + d)), w[0].view(2, 3)), by_head(s)),
    "gatv2 over a concatenation": lambda _, s, d, e, w: (F.leaky_relu(torch.cat([s, d], 1) @ w) @ w[:1].T, s),
    "dot": lambda _, s, d, e, w: (dot(by_head(d), by_head(s)) / 3**0.5, by_head(s @ w[:6])),
    "dot with a learned scale": lambda _, s, d, e, w: (w[0, 0] * dot(F.normalize(s), F.normalize(d)), s[:, :2]),
    "dot by relation": lambda edges, s, d, e, w: (dot(d, by_type(s, edges.type["R"])) * edges.type["r"][:, :1], s),
    "dot by the target's relation": lambda edges, s, d, e, w: (dot(by_type(d, edges.type["R"]), s), s),
}


@pytest.mark.parametrize("name", ATTENTION)
def test_attention_is_one_primitive(device, name):
    pattern, w = ATTENTION[name], learned(12, 6, device=device)

    def message(edges):
        score, m = pattern(edges, edges.src["h"], edges.dst["h"], edges.data["e"], w)
        return {"score": score, "m": m}

    description = compiled(message, attend, weights=[w], call=arguments(device))
    assert f"attention {name.split()[0]}" in after(description) and description.edge_bytes_after == 0


def test_any_other_score_gets_a_softmax_and_an_aggregation(device, not_generating):
    description = compiled(
        lambda edges: {"score": edges.data["w"], "m": edges.src["h"]}, attend, call=arguments(device)
    )
    assert "edge_softmax" in after(description) and description.edge_bytes_after == 8


def test_dropout_of_attention_weights_drops_each_edge_by_itself(device):
    sources, targets = torch.zeros(800, dtype=torch.long), torch.arange(800) // 2
    layer = layer_of(
        lambda edges: {"score": edges.src["h"] + edges.dst["h"], "m": edges.src["h"]},
        lambda m, nodes: (F.dropout(nodes.mailbox["score"].softmax(1), 0.5) * m).sum(1),
    )
    y = layer(gcnrt.Graph(torch.stack([sources, targets]).to(device)), {"h": torch.ones(400, 1, device=device)})["y"]
    assert "attention" in after(layer.describe())
    assert all(abs((y.round() == kept).sum() - count) < 40 for kept, count in enumerate([100, 200, 100]))


@pytest.mark.parametrize(
    "message, primitive, numbers",
    [
        (lambda edges: by_type(edges.src["h"], edges.srctype["W"]) + edges.srctype["b"], "typed_linear", 0),
        (lambda edges: by_type(edges.src["h"], edges.type["R"]) * edges.data["w"], "aggregate_typed", 0),
        (lambda edges: (by_type(edges.src["h"], edges.type["R"]) + edges.type["r"]).tanh(), "project_pairs", 0),
        (lambda edges: (edges.type["R"] @ edges.dst["h"][:, :, None])[..., 0] * edges.src["h"], "project_pairs", 6),
        (lambda edges: by_type(edges.data["e"], edges.type["R"]), "typed_linear", 6),
        (lambda edges: by_type(edges.src["h"], edges.dsttype["W"]), "typed_linear", 13),
        (lambda edges: edges.src["h"] * edges.type["r"], "aggregate", 0),
    ],
)
def test_no_matrix_is_copied_for_each_edge(device, message, primitive, numbers):
    description = compiled(message, call=arguments(device))
    assert primitive in after(description) and description.edge_bytes_after == 8 * numbers


def test_tables_may_have_rows_that_no_type_reads():
    graph, ndata, edata = arguments()
    edata["r"] = torch.cat([edata["r"], torch.zeros(2, 6)]).detach().requires_grad_()
    edata["s"] = torch.cat([edata["r"].detach()[:3], torch.zeros(1, 6)]).requires_grad_()
    compiled(lambda edges: edges.src["h"] * (edges.type["r"].exp() / edges.type["s"]), call=(graph, ndata, edata))


@pytest.mark.parametrize(
    "make, primitives",
    [
        (lambda: gcn.GCN(6, 4), ["aggregate_linear"]),
        (lambda: gat.GAT(6, 4, 2), ["gat"]),
        (lambda: rgcn.RGCN(6, 4, 3), ["aggregate_typed"]),
        (lambda: hgt.HGT(6, 2, 2, 3), ["typed_linear"] * 4 + ["project_pairs"] * 2 + ["attention"]),
    ],
    ids=["GCN", "GAT", "R-GCN", "HGT"],
)
def test_the_examples_call_what_the_hand_written_layers_do(never_interpreted, make, primitives):
    model, graph = make(), awkward_graph()
    model(
        graph, torch.randn(graph.num_nodes, 6), *[torch.rand(graph.num_edges)] * isinstance(model, (gcn.GCN, rgcn.RGCN))
    )
    rows = [row.split() for row in after(model.layer.describe()).splitlines()]
    assert sorted(row[1].partition("(")[0] for row in rows if "fused" in row) == sorted(primitives)
    assert len(primitives) > 1 or not any("dense" in row for row in rows)


@pytest.mark.parametrize(
    "make",
    [
        lambda build: gcn.GCN(6, 4, build),
        lambda build: gat.GAT(6, 4, 2, build),
        lambda build: cgat.CGAT(6, 4, 0.1, build),
    ],
    ids=["GCN", "GAT", "C-GAT"],
)
def test_a_whole_layer_keeps_nan_at_an_unused_node_out_of_its_gradients(device, never_interpreted, make):
    graph, ndata, edata = arguments(device)
    x, outcomes = ndata["h"].detach().index_fill(0, torch.tensor([13], device=device), torch.nan).requires_grad_(), []
    others = {gcn.GCN: [edata["w"][:, 0]], cgat.CGAT: [graph.node_type]}
    for build in (gcnrt.fuse, gcnrt.interpret):
        torch.manual_seed(0)
        model = make(build).to(device, torch.float64)
        y = tree_leaves(model(graph, x, *others.get(type(model), [])))[0]
        outcomes.append((y, torch.autograd.grad(y.sin().sum(), [x, *model.parameters()])))
    torch.testing.assert_close(*outcomes)


def test_the_papers_gcn_and_gat_as_printed(device, never_interpreted):
    weight, attention = learned(6, 4, device=device), learned(8, 1, device=device)

    def message_gat(edges):
        z_src, z_dst = edges.src["h"] @ weight, edges.dst["h"] @ weight
        return {"m": z_src, "e": F.leaky_relu(torch.concat((z_src, z_dst), dim=1) @ attention)}

    def aggregate_func(nodes):
        return {"r": torch.sum(torch.softmax(nodes.mailbox["e"], dim=1) * nodes.mailbox["m"], dim=1)}

    convolution = gcnrt.fuse(
        lambda edges: {"m": torch.mm(edges.src["h"], weight)},
        lambda nodes: {"h": torch.sum(nodes.mailbox["m"], dim=1)},
        lambda nodes: {"x": torch.relu(nodes.data["h"])},
    )
    for layer, primitive in ((convolution, "aggregate_linear"), (gcnrt.fuse(message_gat, aggregate_func), "gat(")):
        assert_matches_interpreter(layer, arguments(device), [weight, attention])
        assert primitive in after(layer.describe())


def test_constant_factors_are_kept_but_never_stale(device, never_interpreted):
    w, (graph, ndata, edata) = learned(6, 4, device=device), arguments(device)
    ndata["n"], edata["w"] = ndata["n"].detach(), edata["w"].detach()
    layer = layer_of(lambda edges: edges.src["h"] @ w * edges.src["n"] * edges.dst["n"] * edges.data["w"])
    for changed in (ndata["n"], edata["w"], ndata["n"]):
        assert_matches_interpreter(layer, (graph, ndata, edata), [w])
        changed.add_(1)
    assert "aggregate_linear" in after(layer.describe()) and "mul" not in after(layer.describe())


def test_masks_of_labels_are_kept_but_never_stale(device, never_interpreted):
    graph, ndata, edata = arguments(device)
    ndata["label"] = torch.randint(3, (graph.num_nodes,), device=device) + 2**60
    edata["seen"] = torch.ones(graph.num_edges, dtype=torch.bool, device=device)

    def message(edges):
        is_alike = (edges.src["label"] == edges.dst["label"]) & edges.data["seen"]
        return torch.where(is_alike.unsqueeze(1), edges.src["h"].sin(), edges.data["e"])

    layer = layer_of(message)
    with torch.inference_mode():
        layer(graph, ndata, edata)
    for change in (lambda: None, lambda: ndata["label"][::2].add_(1), lambda: edata["seen"][::3].zero_()):
        change()
        assert_matches_interpreter(layer, (graph, ndata, edata))
    with mock.patch.object(rows, "broadcast", wraps=rows.broadcast) as broadcast:
        layer(graph, ndata, edata)
    assert all(call.args[1].is_floating_point() for call in broadcast.call_args_list)
