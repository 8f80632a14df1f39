"""What is pickled under gcnrt.install() names nothing of gcnrt's."""

import copy
import io
import pickle
import pydoc

import pytest
import torch
import torch_geometric as pyg

import gcnrt
from gcnrt.nn.joining import RelationLayers

KINDS = [("a", "to", "a"), ("a", "by", "a")]


class Cached(gcnrt.nn.GCNConv):
    pass


class Older(pyg.nn.GCNConv):
    pass


class Sage(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = pyg.nn.SAGEConv(4, 4)

    def forward(self, x, edge_index):
        return self.conv(x, edge_index).relu()


MODELS = {
    "cached": lambda: pyg.nn.GCNConv(4, 4, cached=True),
    "subclass": lambda: Cached(4, 4, cached=True),
    "swapped": lambda: Older(4, 4),
    "compiled": lambda: pyg.nn.SimpleConv(),
    "stack": lambda: pyg.nn.GAT(4, 4, 2),
    "holder": lambda: pyg.nn.GraphUNet(4, 4, 2, depth=1),
    "HeteroConv": lambda: pyg.nn.HeteroConv({kind: pyg.nn.SAGEConv(4, 4) for kind in KINDS}),
    "to_hetero": lambda: pyg.nn.to_hetero(Sage(), (["a"], KINDS)),
}
MODELS["function"] = lambda: pyg.nn.Sequential(
    "x, edges, batch", [(pyg.nn.SAGEConv(4, 4), "x, edges -> x"), (pyg.nn.global_add_pool, "x, batch -> x")]
)


@pytest.mark.parametrize("name", MODELS)
def test_a_whole_model_loads_with_and_without_gcnrt(installed, graph, name):
    model, (x, edges) = MODELS[name](), graph
    typed = {"a": x}, dict(zip(KINDS, (edges, edges.flip(0)), strict=True))
    inputs = {"function": (x, edges, torch.arange(9) // 5), "HeteroConv": typed, "to_hetero": typed}.get(name, graph)
    expected = model(*inputs)
    torch.save(model, file := io.BytesIO())
    assert b"gcnrt" not in file.getvalue()
    for same in model, copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert name in ("to_hetero", "function") or type(same) is type(model)
        torch.testing.assert_close(same(*inputs), expected)
        assert all(row.kernel for row in gcnrt.report(same))
        assert any(isinstance(each, RelationLayers) for each in same.modules()) == (name == "to_hetero")
    gcnrt.uninstall()
    plain = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    torch.testing.assert_close(plain(*inputs), expected)
    assert plain.state_dict().keys() == model.state_dict().keys()
    assert all(row.falls_back == (name != "subclass") for row in gcnrt.report(plain))


def test_a_class_is_pickled_as_pygs(installed):
    saved = pickle.dumps([pyg.nn.EdgeConv, pyg.nn.GraphUNet])
    assert b"gcnrt" not in saved
    gcnrt.uninstall()
    assert pickle.loads(saved) == [pyg.nn.EdgeConv, pyg.nn.GraphUNet]


def test_a_whole_model_loads_with_weights_only(installed, graph):
    torch.save(model := pyg.nn.SAGEConv(4, 4), file := io.BytesIO())
    names = torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(file.getvalue()))
    with torch.serialization.safe_globals([(pydoc.locate(name), name) for name in names]):
        torch.testing.assert_close(torch.load(io.BytesIO(file.getvalue()))(*graph), model(*graph))


@pytest.mark.parametrize("kind", ["GATConv", "FeaStConv"])
def test_a_parametrised_layer_that_has_run_can_be_copied(installed, graph, kind):
    layer = torch.nn.utils.parametrize.register_parametrization(getattr(pyg.nn, kind)(4, 4), "bias", torch.nn.Tanh())
    expected = layer(*graph)
    torch.testing.assert_close(copy.deepcopy(layer)(*graph), expected)
