"""Each way of writing an operation is understood, and costs the edges no more than it must."""

import math

import pytest
import torch
import torch.nn.functional as F
from functions import arguments, compiled, learned

# (message of source, target and edge features and a [6, 6] weight; the float64 numbers written for each edge)
MESSAGES = {
    "vector product": (lambda s, d, e, w: s @ w[0], 0),
    "matrix on the left": (lambda s, d, e, w: w @ s[:, :, None], 0),
    "addmm": (lambda s, d, e, w: torch.addmm(w[0], s, w, beta=0.5, alpha=2), 0),
    "einsum by head": (lambda s, d, e, w: torch.einsum("ehi,hio->eho", s.view(-1, 2, 3), w.view(2, 3, 6)), 0),
    "implicit einsum": (lambda s, d, e, w: torch.einsum("...i,ij", s, w), 0),
    "outer product": (lambda s, d, e, w: torch.einsum("ei,ej->eij", s, d), 0),
    "matrix of each edge": (lambda s, d, e, w: s[:, None, :2] @ e.view(-1, 2, 3), 5),
    "dot": (lambda s, d, e, w: torch.bmm(s[:, None], d[:, :, None]), 1),
    "cosine": (lambda s, d, e, w: F.cosine_similarity(s, d), 1),
    "lengths in views": (lambda s, d, e, w: s.view(len(s), 2, 3).transpose(1, 2) * d.view(d.shape[0], 3, -1), 0),
    "chunks": (lambda s, d, e, w: s.chunk(2, 1)[0] * d.split(3, -1)[1], 0),
    "columns": (lambda s, d, e, w: s[:, [0, 2]] + d[..., 1:3], 0),
    "stack": (lambda s, d, e, w: torch.stack([s.softmax(1), d.cumsum(1)], 1), 0),
    "norms": (lambda s, d, e, w: F.layer_norm(s, (6,), w[0]) + F.normalize(d), 0),
    "table": (lambda s, d, e, w: w[s.argmax(1)], 0),
    "constants": (
        lambda s, d, e, w: torch.add(1 - s, torch.arange(6.0, device=s.device), alpha=2) / s.new_tensor(3.0),
        0,
    ),
    "fills": (lambda s, d, e, w: torch.ones_like(s) + s.new_full((len(s), 1), 2), 0),
    "in place": (lambda s, d, e, w: (s @ w).add_(1).relu_(), 0),
    "detached": (lambda s, d, e, w: s.detach() * s + d.data, 0),
    "relu of a sum": (lambda s, d, e, w: torch.relu(s + d), 0),
    "gate": (lambda s, d, e, w: torch.sigmoid(s + d) * (s @ w), 12),
    "no primitive": (lambda s, d, e, w: torch.maximum(s, e), 12),
    "rows folded in": (lambda s, d, e, w: (s.reshape(-1, 3) @ w[:3]).view(s.shape[0], 12), 18),
}
# Of the mailbox [nodes, degree, 6] and the nodes' own [nodes, 6].
REDUCTIONS = {
    "mean kept": lambda m, h: m.mean(1, keepdim=True),
    "two dimensions": lambda m, h: m.sum((1, 2)),
    "amax": lambda m, h: m.amax(1),
    "min": lambda m, h: m.min(1).values,
    "log_softmax": lambda m, h: m.log_softmax(1).sum(1),
    "logsumexp": lambda m, h: m.logsumexp(1),
    "std": lambda m, h: m.std(1, correction=0),
    "norm": lambda m, h: m.norm(dim=1),
    "deviation": lambda m, h: (m - m.mean(1, keepdim=True)).abs().sum(1),
    "bmm over the degree": lambda m, h: (m @ h[:, :, None]).softmax(1).transpose(1, 2) @ m,
    "einsum over the degree": lambda m, h: torch.einsum("nd,ndf->nf", m[:, :, 0], m),
    "degree in front": lambda m, h: m.transpose(0, 1).sum(0),
    "root of the degree": lambda m, h: m.sum(1) / math.sqrt(m.shape[1] + 1),
    "count": lambda m, h: (m > 0).sum(1),
    "any": lambda m, h: (m > 0).any(1),
    "no messages read": lambda m, h: h + 1,
}


@pytest.mark.parametrize("name", MESSAGES)
def test_messages(device, name, not_generating):
    (message, numbers), w = MESSAGES[name], learned(6, 6, device=device)
    description = compiled(
        lambda edges: message(edges.src["h"], edges.dst["h"], edges.data["e"], w), weights=[w], call=arguments(device)
    )
    assert description.edge_bytes_after == 8 * numbers


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions(device, name):
    reduce = REDUCTIONS[name]
    compiled(
        lambda edges: edges.src["h"] * edges.data["e"],
        lambda m, nodes: reduce(m, nodes.data["h"]),
        call=arguments(device),
    )


def test_values_are_annotated_with_their_place_and_movement():
    w = learned(6, 6)
    description = compiled(
        lambda edges: edges.src["h"] @ w + edges.dst["h"] * edges.type["r"] + edges.srctype["b"] * edges.data["e"],
        lambda m, _: (m.softmax(1) * m).sum(1),
    )
    rows = [" ".join(line.split()) for line in description.split("\n\n")[0].splitlines()]
    for operation, annotation in [
        ("ndata['h']", "source"),
        ("ndata['h']", "target"),
        ("ndata['b']", "node type"),
        ("edata['r']", "edge type"),
        ("edata['e']", "edge"),
        ("weight", "shared"),
        ("broadcast from source", "edge broadcast"),
        ("linear", "edge dense"),
        ("edge_softmax", "edge normalize"),
        ("reduce sum", "target reduce"),
    ]:
        assert any(operation in row and row.endswith(f"] {annotation}") for row in rows), (operation, annotation)


def test_ids_are_the_interpreters(device):
    def message(edges):
        sources, targets, each = edges.edges()
        return edges.src["h"] * (sources != targets)[:, None] + each[:, None]

    compiled(message, lambda m, nodes: m.sum(1) * nodes.nodes()[:, None], call=arguments(device))


def test_no_grad_stops_the_gradient():
    def message(edges):
        h = edges.src["h"]
        with torch.no_grad():
            scale = h.exp()
        return h * scale

    compiled(message)


@pytest.mark.parametrize("reduce", [lambda m, _: m.amax(1), lambda m, _: m.max(1)[0]], ids=["amax", "max"])
@pytest.mark.parametrize("key", ["h", "e"])
def test_ties_get_the_gradient_that_torch_gives_them(device, reduce, key):
    graph, ndata, edata = arguments(device)
    ndata, edata = (
        {key: x.detach().round().clamp(max=0).requires_grad_() for key, x in d.items()} for d in (ndata, edata)
    )
    compiled(lambda edges: (edges.src if key == "h" else edges.data)[key], reduce, call=(graph, ndata, edata))
