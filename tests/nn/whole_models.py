"""A small model of each kind, made of PyG's layers or of gcnrt's, with inputs of any size."""

import copy

import torch
import torch_geometric.nn as pyg
from nn.layer_cases import EDGEWISE, GAT, LAYERS, WIDTH
from torch.nn import Linear, Module

import gcnrt

KINDS = [("a", "to", "a"), ("a", "back", "a")]


class Calling(Module):
    """call(inner, x, edge_index)."""

    def __init__(self, inner, call=lambda inner, *inputs: inner(*inputs)):
        super().__init__()
        self.inner, self.call = inner, call

    def forward(self, x, edge_index):
        return self.call(self.inner, x, edge_index)


class Differences(pyg.MessagePassing):
    """A user's layer, whose message `accelerate` compiles."""

    def __init__(self):
        super().__init__("mean")
        self.lin = Linear(WIDTH, 4)

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_i, x_j):
        return self.lin(x_j) * x_i[:, :4]


def _layer(case):
    def call(layer, x, edges):
        extra = x[edges[0], :3] if case.options.get("edge_dim") else x[edges[0], 0].sigmoid()
        features = (x, 2 * x) if case.name == "GCN2Conv" else (x,)
        return layer(*features, edges, *[extra][: bool(case.takes_weights or case.options.get("edge_dim"))])

    return lambda nn: Calling(case.build(nn, dtype=torch.float32), call)


def _by_relation(model, x, edges):
    return model({"a": x}, dict(zip(KINDS, (edges, edges.flip(0)), strict=True)))["a"]


def _typed(layer, x, edges):
    return layer(x, edges, edges[0] % 2)


def _pooled(nn, name):
    pool = getattr(nn, f"global_{name}_pool")
    return Calling(Linear(WIDTH, 4), lambda lin, x, edges: pool(lin(x[edges[0]]), edges[1] % 2, 2))


def _accelerated(make):
    return lambda nn: make() if nn is pyg else gcnrt.accelerate(make())


MODELS = {case.name: _layer(case) for case in LAYERS + EDGEWISE} | {
    "GATConv with edge features": _layer(GAT.using(edge_dim=3)),
    "RGCNConv": lambda nn: Calling(nn.RGCNConv(WIDTH, 4, 2), _typed),
    "FastRGCNConv": lambda nn: Calling(nn.FastRGCNConv(WIDTH, 4, 2), _typed),
    "HGTConv": lambda nn: Calling(nn.HGTConv(WIDTH, WIDTH, (["a"], KINDS), 2), _by_relation),
    "HeteroConv": lambda nn: Calling(nn.HeteroConv({kind: nn.SAGEConv(WIDTH, 4) for kind in KINDS}), _by_relation),
    "to_hetero": _accelerated(lambda: Calling(pyg.to_hetero(pyg.GraphSAGE(WIDTH, 4, 2), (["a"], KINDS)), _by_relation)),
    "compiled message": _accelerated(lambda: Calling(Differences())),
    "accelerated GCN": _accelerated(lambda: Calling(pyg.GCN(WIDTH, 4, 2))),
    "GIN": lambda nn: Calling(nn.GIN(WIDTH, 4, 2)),
    "LightGCN": lambda nn: Calling(nn.LightGCN(30, 4, 2), lambda model, x, edges: model(edges) + x[edges[0], 0]),
    **{f"{name} pool": lambda nn, name=name: _pooled(nn, name) for name in ("add", "mean", "max")},
}


def models(name, device="cpu"):
    """(ours, PyG's), with equal parameters."""
    ours, theirs = (MODELS[name](nn).to(device).eval() for nn in (gcnrt.nn, pyg))
    ours.load_state_dict(copy.deepcopy(theirs.state_dict()))
    return ours, theirs


def inputs(nodes=9, device="cpu"):
    """With no self-loops: on a GPU, PyG picks among repeated weighted ones at random."""
    targets = torch.randint(nodes, (4 * nodes,))
    edge_index = torch.stack([(targets + torch.randint_like(targets, 1, nodes)) % nodes, targets])
    return torch.randn(nodes, WIDTH).to(device), edge_index.to(device)
