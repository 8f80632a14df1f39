"""After gcnrt.install(), PyG's names give gcnrt's, and every layer is accelerated."""

import copy
import sys
import types

import pytest
import torch
import torch_geometric as pyg
from torch.nn import Module

import gcnrt
from gcnrt._compat import COMPILED_CALL, REPLICATE


class Sending(pyg.nn.MessagePassing):
    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_j):
        return x_j.tanh()


class Net(Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = pyg.nn.GCNConv(4, 4), Sending()

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index), edge_index)


@pytest.mark.parametrize("package", ["nn", "nn.conv", "nn.pool", "nn.models", "loader", "sampler", "utils"])
def test_each_name_is_gcnrts_until_it_is_taken_back(package):
    theirs, ours = (__import__(f"{top}.{package}", fromlist=["*"]) for top in ("torch_geometric", "gcnrt"))
    names = [name for name in vars(theirs) if name in ours.__all__ and name != "MessagePassing"]
    before, expected = ([id(getattr(each, name)) for name in names] for each in (theirs, ours))
    gcnrt.load_ipython_extension(None)
    gcnrt.install()
    after = [id(getattr(theirs, name)) for name in names]
    assert [id(getattr(ours, name)) for name in names] == expected
    gcnrt.unload_ipython_extension(None)
    assert after == expected != before == [id(getattr(theirs, name)) for name in names]
    assert getattr(Module, COMPILED_CALL) is None and gcnrt.utils.scatter.__module__.startswith("gcnrt.")


def test_names_that_were_imported_earlier_follow_unless_renamed(monkeypatch):
    monkeypatch.setitem(sys.modules, "script", script := types.ModuleType("script"))
    exec("from torch_geometric.loader import NeighborLoader, NeighborLoader as Reference", vars(script))
    gcnrt.install()
    found = script.NeighborLoader, script.Reference
    gcnrt.uninstall()
    assert found == (gcnrt.loader.NeighborLoader, pyg.loader.NeighborLoader)


def test_a_model_made_earlier_is_accelerated_by_its_first_call(graph, request):
    model = Net()
    expected = model(*graph)
    request.getfixturevalue("installed")
    for each in copy.deepcopy(model), model:
        torch.testing.assert_close(each(*graph), expected)
        assert [bool(row.kernel) for row in gcnrt.report(each)] == [True, True]
    assert isinstance(model.first, pyg.nn.GCNConv) and isinstance(model.second, Sending)


def test_pygs_own_models_are_made_of_gcnrts_layers(installed):
    from torch_geometric.nn.models.graph_unet import GraphUNet

    assert type(GraphUNet(4, 4, 2, depth=1).down_convs[0]) is gcnrt.nn.GCNConv


def test_a_model_still_scripts_traces_and_compiles(installed, graph):
    model = pyg.nn.GraphSAGE(4, 4, 2)
    compiled = torch.compile(copy.deepcopy(model), backend="eager", fullgraph=True)
    expected = model(*graph)
    for other in torch.jit.script(model), torch.jit.trace(model, graph), compiled:
        torch.testing.assert_close(other(*graph), expected)


def test_a_replica_does_not_call_its_original(installed):
    layer = torch.nn.Linear(1, 1)
    vars(layer)[COMPILED_CALL] = lambda x: "the original"
    replica = getattr(layer, REPLICATE)()
    replica.weight, replica.bias = torch.ones(1, 1), None
    assert replica(torch.ones(1)).tolist() == [1.0]
