"""What only `fuse` compiles is as accurate as the interpreter far from the origin."""

import pytest
import torch
from functions import arguments, layer_of
from reference import assert_as_accurate_over_draws

import gcnrt

pytestmark = pytest.mark.usefixtures("never_interpreted")
OFFSET = 5e6
# Each column takes a difference of two features. A sum before so wide a product would move less data.
CONTRASTS = torch.stack([torch.eye(6) - torch.eye(6).roll(shift, 0) for shift in (1, 2, 3)]).repeat(1, 1, 20)


def sources(edges):
    return edges.src["h"]


def attended(m, nodes):
    return (nodes.mailbox["score"].softmax(1) * m).sum(1)


def by_relation(edges):
    return torch.bmm(edges.src["h"].unsqueeze(1), edges.type["contrasts"]).squeeze(1)


LAYERS = {
    "variance": (sources, lambda m, _: m.var(1, correction=0)),
    "log_softmax": (sources, lambda m, _: m.log_softmax(1).amax(1)),
    "deviations": (sources, lambda m, nodes: (m - nodes.data["h"].unsqueeze(1)).sum(1)),
    "largest difference": (lambda edges: edges.src["h"] - edges.dst["h"], lambda m, _: m.max(1).values),
    "relations": (by_relation, None),
    "wider rows": (lambda edges: edges.src["h"] @ CONTRASTS[0].to(edges.src["h"]), None),
    "attention": (
        lambda edges: {
            "score": (edges.src["h"] - edges.dst["h"] + edges.data["e"])[:, :1],
            "m": edges.src["h"] - edges.dst["h"],
        },
        attended,
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_features_far_from_the_origin(device, name):
    fused, literal = layer_of(*LAYERS[name]), layer_of(*LAYERS[name], build=gcnrt.interpret)
    graph = arguments(nodes=40, edges=400)[0]

    def draw():
        h, e, gradient = OFFSET + 4 * torch.randn(40, 6), torch.randn(400, 6), torch.randn(40, 120)

        def outcome(layer, place, dtype):
            x, edata = h.to(place, dtype).requires_grad_(), {"e": e, "contrasts": CONTRASTS}
            y = layer(graph.to(place), {"h": x}, {key: each.to(place, dtype) for key, each in edata.items()})["y"]
            return y, *torch.autograd.grad(y, x, gradient[:, : y.shape[1]].to(y))

        ways = (fused, device, torch.float32), (literal, device, torch.float32), (literal, "cpu", torch.float64)
        return list(zip(*(outcome(*way) for way in ways), strict=True))

    assert_as_accurate_over_draws(draw)
