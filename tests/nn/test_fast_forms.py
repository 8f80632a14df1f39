"""The names of gcnrt.nn that have no file of their own come accelerated, and still pass for PyG's."""

import abc
import copy
import inspect
import pickle

import pytest
import torch
import torch_geometric.nn as pyg

import gcnrt
from gcnrt.nn.compiled import Compiled


class Doubling(gcnrt.nn.MessagePassing, abc.ABC):
    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_j):
        return 2 * x_j


class Weighted(gcnrt.nn.SimpleConv):
    def forward(self, x, edge_index):
        # propagate_type: (x: Tensor, gain: float)
        return self.propagate(edge_index, x=x, gain=3.0)

    def message(self, x_j, gain):
        return gain * x_j


@pytest.mark.parametrize("name", "GraphUNet SAGPooling PNA SchNet LINKX CorrectAndSmooth GPSConv".split())
def test_what_holds_layers_has_a_namesake_with_pygs_signature(name):
    ours, theirs = getattr(gcnrt.nn, name), getattr(pyg, name)
    assert ours is not theirs and (ours.__name__, ours.__doc__) == (name, theirs.__doc__)
    assert inspect.signature(ours) == inspect.signature(theirs)


@pytest.mark.parametrize("name", "Linear MLP BatchNorm Sequential SumAggregation to_hetero".split())
def test_the_rest_is_pygs_own(name):
    assert getattr(gcnrt.nn, name) is getattr(pyg, name)


def test_a_model_needs_no_accelerate_and_keeps_its_class_in_copies(device):
    ours, theirs = (package.GraphUNet(3, 4, 2, depth=1).to(device) for package in (gcnrt.nn, pyg))
    theirs.load_state_dict(ours.state_dict())
    x, edge_index = torch.randn(9, 3, device=device), torch.randint(9, (2, 30), device=device)
    for model in ours, copy.deepcopy(ours), pickle.loads(pickle.dumps(ours)):
        torch.testing.assert_close(model(x, edge_index), theirs(x, edge_index))
        assert type(model) is gcnrt.nn.GraphUNet and all(row.kernel for row in gcnrt.report(model))


def test_a_namesake_passes_for_pygs_class():
    ours, theirs = gcnrt.nn.AGNNConv(), pyg.AGNNConv()
    assert type(ours) is gcnrt.nn.AGNNConv is gcnrt.nn.conv.AGNNConv and isinstance(ours, Compiled)
    assert isinstance(ours, pyg.AGNNConv) and isinstance(theirs, gcnrt.nn.AGNNConv)
    assert all(isinstance(each, gcnrt.nn.MessagePassing) for each in (ours, theirs, gcnrt.nn.GCNConv(1, 1)))
    assert not isinstance(ours, gcnrt.nn.EdgeConv) and not issubclass(torch.nn.Linear, gcnrt.nn.MessagePassing)


@pytest.mark.parametrize(("cls", "gain"), [(Doubling, 2.0), (Weighted, 3.0)])
def test_a_users_subclass_is_compiled_and_leaves_its_base_alone(cls, gain):
    x, edge_index = torch.tensor([[1.0, 2.0], [10.0, 20.0]]), torch.tensor([[0, 1, 1], [1, 0, 1]])
    layer, sums = pickle.loads(pickle.dumps(cls())), torch.tensor([[10.0, 20.0], [11.0, 22.0]])
    torch.testing.assert_close(layer(x, edge_index), gain * sums)
    torch.testing.assert_close(pyg.SimpleConv()(x, edge_index), sums)
    assert isinstance(layer, cls) and gcnrt.report(layer)[0].kernel == "compiled"
