"""Each class of torch_geometric.nn.conv, imported from gcnrt.nn, gives PyG's numbers, and nearly all on the kernels."""

import pytest
import torch
import torch_geometric.nn as pyg
from torch.nn import Linear, ReLU, Sequential
from torch.utils._pytree import tree_leaves, tree_map_only

import gcnrt
from gcnrt.nn.compiled import state

NODES, EDGES, W = 12, 48, 4
KIND = "a", "to", "a"
METADATA = ["a"], [KIND]


def network(inputs, outputs=W):
    return Sequential(Linear(inputs, W), ReLU(), Linear(W, outputs))


def case(*arguments, inputs="x edges", **keywords):
    """An argument that is a function is given the package."""
    return arguments, keywords, inputs.split()


CASES = dict.fromkeys("SimpleConv AGNNConv LGConv WLConvContinuous".split(), case())
CASES |= dict.fromkeys("GCNConv SAGEConv GraphConv GATConv GATv2Conv TransformerConv TAGConv".split(), case(W, W))
CASES |= dict.fromkeys("SGConv ResGatedGraphConv ARMAConv MFConv FeaStConv LEConv ClusterGCNConv".split(), case(W, W))
CASES |= dict.fromkeys("GENConv FiLMConv SuperGATConv GeneralConv MixHopConv HypergraphConv".split(), case(W, W))
CASES |= dict.fromkeys(["RGCNConv", "FastRGCNConv", "RGATConv"], case(W, W, 3, inputs="x edges types"))
CASES |= dict.fromkeys(["HGTConv", "HANConv"], case(W, W, METADATA, inputs="x_dict edges_dict"))
CASES |= {
    "AntiSymmetricConv": case(W),
    "APPNP": case(2, 0.1),
    "CGConv": case(W),
    "ChebConv": case(W, W, 2),
    "DirGNNConv": case(lambda nn: nn.SAGEConv(W, W)),
    "DNAConv": case(W, inputs="history edges"),
    "DynamicEdgeConv": case(lambda _: network(2 * W), 3, inputs="x"),
    "EdgeConv": case(lambda _: network(2 * W)),
    "EGConv": case(W, W, num_heads=2),
    "FAConv": case(W, inputs="x x edges"),
    "GatedGraphConv": case(W, 1),
    "GCN2Conv": case(W, 0.1, inputs="x x edges"),
    "GINConv": case(lambda _: network(W)),
    "GINEConv": case(lambda _: network(W), edge_dim=2, inputs="x edges attributes"),
    "GMMConv": case(W, W, 2, 3, inputs="x edges attributes"),
    "GPSConv": case(W, lambda nn: nn.GCNConv(W, W)),
    "GravNetConv": case(W, W, 2, W, 3, inputs="x"),
    "HEATConv": case(W, W, 2, 3, 2, 2, 2, inputs="x edges node_types types attributes"),
    "HeteroConv": case(lambda nn: {KIND: nn.GraphConv(W, W)}, inputs="x_dict edges_dict"),
    "MeshCNNConv": case(W, W),
    "NNConv": case(W, W, lambda _: network(2, W * W), inputs="x edges attributes"),
    "PDNConv": case(W, W, 2, W, inputs="x edges attributes"),
    "PNAConv": case(W, W, ["mean", "max"], ["identity"], torch.tensor([1, 3, 4, 2]), towers=2),
    "PointGNNConv": case(*(lambda _, n=n: network(*n) for n in [(W, 3), (W + 3,), (W,)]), inputs="x positions edges"),
    "PointNetConv": case(lambda _: network(W + 3), inputs="x positions edges"),
    "PointTransformerConv": case(W, W, inputs="x positions edges"),
    "PPFConv": case(lambda _: network(W + 4), add_self_loops=False, inputs="x positions normals edges"),
    "SignedConv": case(W, W, True, inputs="x edges edges"),
    "SplineConv": case(W, W, 2, 3, inputs="x edges attributes"),
    "SSGConv": case(W, W, 0.1),
    "WLConv": case(inputs="node_types edges"),
    "XConv": case(W, W, 3, 3, inputs="x positions"),
}
# PyG's own cannot run without another library.
UNCOMPARED = {"CuGraphSAGEConv", "CuGraphGATConv", "CuGraphRGCNConv", "FusedGATConv", "PANConv"}
RUN_PYGS_CODE = {"NNConv", "WLConv", "MeshCNNConv"}
ONLY_SEARCH = {"XConv"}  # It passes no messages. Without pyg-lib, PyG's own layers search with gcnrt's kernels too.


def inputs_on(device):
    targets = torch.arange(EDGES) // 4
    x, edges = torch.randn(NODES, W), torch.stack([(targets + torch.randint(1, NODES, (EDGES,))) % NODES, targets])
    given = {"x": x, "edges": edges, "x_dict": {"a": x}, "edges_dict": {KIND: edges}}
    given |= {"types": torch.randint(3, (EDGES,)), "node_types": torch.arange(NODES) % 2}
    given |= {"attributes": torch.rand(EDGES, 2), "history": torch.randn(NODES, 2, W)}
    given |= {"positions": torch.randn(NODES, 3), "normals": torch.randn(NODES, 3)}
    return tree_map_only(torch.Tensor, lambda each: each.to(device).requires_grad_(each.is_floating_point()), given)


def layer_and_results(package, name, device):
    torch.manual_seed(0)
    arguments, keywords, inputs = CASES[name]
    arguments = [each(package) if callable(each) else each for each in arguments]
    layer, given = getattr(package, name)(*arguments, **keywords).to(device).eval(), inputs_on(device)
    y = tree_leaves(layer(*map(given.get, inputs)))[0]
    wanted = [each for each in (*tree_leaves(given), *layer.parameters()) if each.requires_grad]
    return layer, (y, y.requires_grad and torch.autograd.grad(y.sin().sum(), wanted, materialize_grads=True))


@pytest.fixture(autouse=True)
def exact_and_compiled_at_any_size(monkeypatch):
    monkeypatch.setattr(state, "LEAST_BYTES_SAVED_ON_A_GPU", 0)
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("name", sorted(CASES))
def test_a_layer_by_the_import_alone(device, name):
    if name == "MeshCNNConv" and device != "cpu":
        pytest.skip("PyG's makes its messages on the CPU")
    (layer, ours), (_, theirs) = (layer_and_results(package, name, device) for package in (gcnrt.nn, pyg))
    torch.testing.assert_close(ours, theirs)
    rows = gcnrt.report(layer)
    is_fast = name not in RUN_PYGS_CODE | ONLY_SEARCH or (name, device) == ("NNConv", "cuda")  # By a generated kernel.
    assert (bool(rows) and all(row.kernel for row in rows)) == is_fast, rows


def test_those_are_all_of_pygs_layers():
    assert {*pyg.conv.classes} - {"MessagePassing"} <= {*CASES, *UNCOMPARED}
    assert len(CASES.keys() - RUN_PYGS_CODE) >= 58
