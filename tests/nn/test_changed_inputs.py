"""An input that PyG's layer does not save may change before the backward pass."""

import copy

import pytest
import torch
import torch_geometric.nn as pyg

import gcnrt

NODES, WIDTH = 30, 8


def two_relations(width):
    return pyg.HeteroConv({("a", name, "b"): pyg.SAGEConv(WIDTH, width) for name in ("likes", "buys")})


LAYERS = {
    "sgc": (lambda width: pyg.SGConv(WIDTH, width), lambda conv, x, other, edges: conv(x, edges)),
    "rootless": (lambda width: pyg.SAGEConv(WIDTH, width, root_weight=False), lambda conv, x, _, edges: conv(x, edges)),
    "bipartite": (lambda width: pyg.GraphConv(WIDTH, width), lambda conv, x, other, edges: conv((x, other), edges)),
    "gcn2": (
        lambda width: pyg.GCN2Conv(WIDTH, 0.1, 0.5, 1, shared_weights=False),
        lambda conv, x, other, edges: conv(other, x, edges),
    ),
    "rgcn": (
        lambda width: pyg.RGCNConv(WIDTH, width, 3, root_weight=False),
        lambda conv, x, other, edges: conv(x, edges, edges[0] % 3),
    ),
    "relations": (
        two_relations,
        lambda conv, x, other, edges: conv({"a": x, "b": other}, dict.fromkeys(conv.convs.keys(), edges))["b"],
    ),
}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("width", [2, 32])
@pytest.mark.parametrize("is_learned", [False, True])
@pytest.mark.parametrize("change", [torch.Tensor.relu_, lambda x: x.data.zero_()], ids=["in place", "data"])
def test_the_gradients_are_pyg_s(device, name, width, is_learned, change):
    (make, call), edges = LAYERS[name], torch.randint(NODES, (2, 200), device=device)
    x, other = torch.randn(2, NODES, WIDTH, device=device).unbind()
    x, other, theirs = x.clone().requires_grad_(is_learned), other.clone(), make(width).to(device)

    def gradients(conv):
        y = call(conv, own := x.clone(), other, edges)
        change(own)
        return torch.autograd.grad(y.square().sum(), [*conv.parameters(), *[x] * is_learned])

    ours = gcnrt.accelerate(torch.nn.Sequential(copy.deepcopy(theirs)))[0]
    torch.testing.assert_close(gradients(ours), gradients(theirs), rtol=1e-4, atol=1e-4)
