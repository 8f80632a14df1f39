"""A compilation is reused for as long as it is right, and no longer."""

import copy
import dataclasses
import functools
import gc
import pickle
import weakref

import pytest
import torch
import torch.nn.functional as F
from functions import arguments, assert_matches_interpreter, layer_of, learned, summed
from torch import nn

import gcnrt
from examples.functions.gat import GAT

pytestmark = pytest.mark.usefixtures("never_interpreted")
SLOPE = 0.1


@dataclasses.dataclass(slots=True)
class Settings:
    power: int = 1


class Model(nn.Module):
    shift = 0.0

    def __init__(self):
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(6, 6), nn.Dropout(0.5), nn.LeakyReLU(0.1)).double()
        self.scales, self.settings, self.activation = {"source": [2.0]}, Settings(), torch.tanh
        self.unread = 0
        self.layer = gcnrt.fuse(self.message, summed)

    @property
    def scale(self):
        return self.scales["source"][0]

    def message(self, edges):
        m = self.activation(self.mlp(edges.src["h"])) ** self.settings.power
        return {"m": F.leaky_relu(m * self.scale + self.shift, SLOPE)}


CHANGES = {
    "evaluation": lambda model, patch: model.eval(),
    "a submodule's setting": lambda model, patch: setattr(model.mlp[2], "negative_slope", 0.7),
    "a replaced submodule": lambda model, patch: model.mlp.__setitem__(2, nn.ELU()),
    "an added submodule": lambda model, patch: model.mlp.append(nn.Tanh()),
    "a removed bias": lambda model, patch: setattr(model.mlp[0], "bias", None),
    "a list behind a property": lambda model, patch: model.scales["source"].__setitem__(0, -3.0),
    "a slot": lambda model, patch: setattr(model.settings, "power", 2),
    "a function": lambda model, patch: setattr(model, "activation", torch.sin),
    "a shadowed class attribute": lambda model, patch: setattr(model, "shift", 1.0),
    "a class attribute": lambda model, patch: patch.setattr(Model, "shift", 1.0),
    "a global": lambda model, patch: patch.setitem(globals(), "SLOPE", 0.9),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_changed_python_value_is_not_served_stale(name, monkeypatch):
    model = Model()
    model.layer(*arguments())
    CHANGES[name](model, monkeypatch)
    assert_matches_interpreter(model.layer, weights=model.parameters())
    assert model.layer.compilations == 2


def test_weights_and_unread_values_change_without_compiling():
    model = Model()
    model.layer(*arguments())
    model.mlp[0].bias.data.add_(1)
    model.mlp[0].weight, model.unread = nn.Parameter(learned(6, 6)), 1
    assert_matches_interpreter(model.layer, weights=model.parameters())
    model.mlp[0] = nn.Linear(6, 6).double()
    assert_matches_interpreter(model.layer, weights=model.parameters())
    assert model.layer.compilations == 1


def test_training_and_evaluation_are_each_compiled_once():
    model = Model()
    for is_training in (True, False, True, False):
        model.train(is_training).layer(*arguments())
    assert model.layer.compilations == 2


def test_a_closure_is_read_afresh():
    weight, scale = learned(6, 3), 2
    layer = layer_of(lambda edges: edges.src["h"] @ weight * scale)
    layer(*arguments())
    weight = learned(6, 3)
    assert_matches_interpreter(layer, weights=[weight])
    assert layer.compilations == 1
    weight, scale = learned(6, 5), 3
    assert_matches_interpreter(layer, weights=[weight])


def test_weights_that_were_one_tensor_may_become_two():
    first = second = learned(6, 6)
    layer = layer_of(lambda edges: edges.src["h"] @ first * (edges.dst["h"] @ second))
    layer(*arguments())
    second = learned(6, 6)
    assert_matches_interpreter(layer, weights=[first, second])


def test_weights_are_found_through_partials_defaults_and_computed_names():
    given, default, named = learned(6), learned(6), nn.ParameterDict({"w1": learned(6)})

    def message(scale, edges, shift=default):
        return {"m": edges.src["h"] * scale + shift * named[f"w{1}"]}

    layer = gcnrt.fuse(functools.partial(message, given), summed)
    layer(*arguments())
    named["w1"] = learned(6)
    assert_matches_interpreter(layer, weights=[given, default, named["w1"]])


def test_one_compilation_serves_graphs_of_any_size(device):
    layer = layer_of(
        lambda edges: edges.src["h"].view(len(edges), 2, 3) * edges.type["r"][:, :2, None],
        lambda m, nodes: m.sum(1).view(nodes.batch_size(), 6) / m.shape[1] + 1,
    )
    for nodes, edges in [(14, 40), (6, 6), (4, 1), (5, 0), (60, 1021)]:
        assert_matches_interpreter(layer, arguments(device, nodes, edges))
    assert layer.compilations == 1


def test_other_widths_types_and_keys_compile_again():
    graph, ndata, _ = arguments()
    layer = layer_of(lambda edges: edges.src["h"].mean(1, keepdim=True) * (edges.src["n"] if "n" in edges.src else 2))
    for data in ({"h": ndata["h"]}, {"h": ndata["h"][:, :2]}, {"h": ndata["h"].float()}, ndata):
        assert_matches_interpreter(layer, (graph, data, {}))
    assert layer.compilations == 4


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_uses_its_own_weights(duplicate):
    model, (graph, ndata, _) = GAT(6, 2).double(), arguments()
    before, twin = model(graph, ndata["h"]), duplicate(model)
    twin.bias.data.add_(1)
    torch.testing.assert_close((model(graph, ndata["h"]), twin(graph, ndata["h"])), (before, before + 1))


def test_a_layer_keeps_no_graph_input_or_old_weight_alive():
    weight, (graph, ndata, edata) = learned(6, 6), arguments()
    edata["w"] = edata["w"].detach()
    layer = layer_of(lambda edges: edges.src["h"] @ weight * edges.data["w"])
    layer(graph, ndata, edata)
    gone = [weakref.ref(each) for each in (weight, graph, ndata["h"], edata["w"])]
    weight = graph = ndata = edata = None
    gc.collect()
    assert [each() for each in gone] == [None] * 4
