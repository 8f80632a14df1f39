"""`accelerate`."""

import copy
import io
import pickle

import pytest
import torch
import torch_geometric.nn as pyg
from nn.layer_cases import (
    GCN_OF_PATH,
    LAYERS,
    WIDTH,
    assert_same,
    assert_values,
    column,
    each,
    edge_list,
    random_inputs,
    with_unit_weights,
)
from torch_geometric.explain.algorithm.utils import set_masks

import gcnrt


class Doubling(pyg.GCNConv):
    def message(self, x_j, edge_weight):
        return 2 * edge_weight.view(-1, 1) * x_j


class Negating(pyg.GCNConv):
    def __init__(self, *args):
        super().__init__(*args)
        self.kernel = torch.nn.Parameter(torch.ones(1))  # A user's name that is also an option of ours.

    def forward(self, x, edge_index):
        return -self.kernel * super().forward(x, edge_index)


class OwnForward(pyg.GCNConv):
    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x, edge_weight=None)


class OwnPropagate(pyg.GCNConv):
    def propagate(self, edge_index, size=None, **kwargs):
        return -super().propagate(edge_index, size=size, **kwargs)


def swapped(model):
    return [name for name, module in model.named_modules() if isinstance(module, gcnrt.nn.layer.Layer)]


@each(LAYERS)
def test_each_layer_becomes_ours_in_place(device, case):
    x, edge_index, weight = random_inputs(device)
    layer, reference = case.build(pyg, device), case.build(pyg, device)
    assert gcnrt.accelerate(layer) is layer and type(layer) is getattr(gcnrt.nn, case.name)
    assert_same(layer, reference, lambda each: case.call(each, x, edge_index, weight), x.requires_grad_())


def test_an_optimiser_made_earlier_trains_the_model(device):
    x, edge_index, _ = random_inputs(device)
    model = pyg.GCN(WIDTH, 8, 2).to(device, torch.float64)
    reference = copy.deepcopy(model)
    optimizers = [torch.optim.Adam(each.parameters()) for each in (model, reference)]
    gcnrt.accelerate(model, strict=True)
    for network, optimizer in zip((model, reference), optimizers, strict=True):
        network(x, edge_index).square().sum().backward()
        optimizer.step()
    assert swapped(model) == ["convs.0", "convs.1"]
    torch.testing.assert_close(model.state_dict(), reference.state_dict())


@pytest.mark.parametrize("before", [False, True])
def test_sequential(device, before):
    x, edge_index, _ = random_inputs(device)
    layers = [(pyg.GCNConv(WIDTH, 8), "x, e -> x"), torch.nn.Tanh(), (pyg.SAGEConv(8, 2), "x, e -> x")]
    reference = pyg.Sequential("x, e", layers).to(device, torch.float64)
    model = copy.deepcopy(reference)
    if before:
        model(x, edge_index)
    assert_same(gcnrt.accelerate(model), reference, lambda each: each(x, edge_index))


def test_a_to_hetero_model_with_lazy_widths(device):
    relations = [("user", "likes", "item"), ("item", "liked_by", "user")]
    x = {"user": torch.randn(4, 3, device=device), "item": torch.randn(6, 5, device=device)}
    likes = torch.tensor([[0, 1, 3, 3], [5, 0, 2, 5]], device=device)
    outputs = []
    for prepare in (gcnrt.accelerate, lambda model: model):
        torch.manual_seed(1)
        model = prepare(pyg.to_hetero(pyg.GraphSAGE((-1, -1), 4, 2), (list(x), relations)).to(device))
        outputs.append(model(x, dict(zip(relations, (likes, likes.flip(0)), strict=True))))
        outputs.append([row.kernel is not None for row in gcnrt.report(model)])
    torch.testing.assert_close(outputs[0], outputs[2])
    assert outputs[1] == [True] * 4


@pytest.mark.parametrize(
    "cls, expected, falls_back",
    [
        (Doubling, [2, 11.4142, 110], True),
        (OwnForward, [0, 1, 10], True),
        (OwnPropagate, [-1, -5.7071, -55], True),
        (Negating, [-1, -5.7071, -55], False),
    ],
)
@pytest.mark.parametrize("then", [lambda layer: layer, copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_a_users_subclass_keeps_its_methods(cls, expected, falls_back, then):
    layer = then(gcnrt.accelerate(with_unit_weights(cls(1, 1))))
    assert_values(layer(column(), edge_list()), expected)
    assert isinstance(layer, cls) and gcnrt.report(layer)[0].falls_back == falls_back


def test_a_graph_that_pyg_cached_stays(device):
    layer = with_unit_weights(pyg.GCNConv(1, 1, cached=True), device)
    layer(column(device=device), edge_list(device=device))
    assert_values(gcnrt.accelerate(layer)(column(device=device), edge_list([], device)), GCN_OF_PATH)
    assert gcnrt.report(layer)[0].kernel is not None


def test_hooks_stay():
    layer = with_unit_weights(pyg.GCNConv(1, 1))
    layer.register_forward_hook(lambda module, inputs, output: 2 * output)
    assert_values(gcnrt.accelerate(layer)(column(), edge_list()) / 2, GCN_OF_PATH)


@pytest.mark.parametrize("cls, expected", [(pyg.GCNConv, [1, 5, 55]), (Negating, [-1, -5, -55])])
def test_it_can_still_be_explained(cls, expected):
    layer = gcnrt.accelerate(with_unit_weights(cls(1, 1)))
    set_masks(layer, torch.tensor([0.0, 1.0]), edge_list(), apply_sigmoid=False)
    assert_values(layer(column(), edge_list()), expected)


def test_it_can_be_saved_whole():
    x, edge_index, _ = random_inputs()
    model, file = gcnrt.accelerate(pyg.GIN(WIDTH, 4, 2).double()), io.BytesIO()
    torch.save(model, file)
    assert_same(torch.load(io.BytesIO(file.getvalue()), weights_only=False), model, lambda each: each(x, edge_index))


@pytest.fixture
def mixed():
    inner = torch.nn.ModuleList([pyg.GCNConv(2, 2), pyg.SAGEConv(2, 2)])
    return torch.nn.ModuleDict({"first": pyg.GCNConv(2, 2), "inner": inner, "attention": pyg.EGConv(8, 8)})


@pytest.mark.parametrize(
    "exclude, expected",
    [
        (lambda model: (), ["first", "inner.0", "inner.1"]),
        (lambda model: "inner", ["first"]),
        (lambda model: ["first", "inner.1"], ["inner.0"]),
        (lambda model: pyg.GCNConv, ["inner.1"]),
        (lambda model: [gcnrt.nn.SAGEConv, model["first"]], ["inner.0"]),
    ],
)
def test_exclude_takes_names_classes_and_modules(mixed, exclude, expected):
    assert swapped(gcnrt.accelerate(mixed, exclude=exclude(mixed))) == expected


def test_an_unknown_name_is_refused(mixed):
    with pytest.raises(ValueError, match="'frist'.*'first'"):
        gcnrt.accelerate(mixed, exclude=["frist"])


def test_strict_names_every_fallback_reason_and_changes_nothing(mixed):
    mixed.update({"doubling": Doubling(2, 2), "own": OwnForward(2, 2), "lstm": pyg.SAGEConv(2, 2, aggr="lstm")})
    with pytest.raises(ValueError, match="(?s)doubling: .*message.*own: .*forward.*lstm: .*LSTM"):
        gcnrt.accelerate(mixed, strict=True)
    assert swapped(mixed) == []


def test_strict_passes_over_what_is_excluded_and_may_be_repeated(mixed):
    for _ in range(2):
        assert len(swapped(gcnrt.accelerate(mixed, exclude="attention", strict=True))) == 3


def test_it_takes_only_modules():
    with pytest.raises(TypeError, match="model is a dict"):
        gcnrt.accelerate({})


class Registering(type):
    """A metaclass of the user's."""


class Registered(pyg.GCNConv, metaclass=Registering):
    pass


@pytest.mark.parametrize("cls", [pyg.GCNConv, pyg.SAGEConv, pyg.ResGatedGraphConv, Negating, Registered])
def test_a_layers_type_still_equals_its_class_and_no_other(cls):
    untouched, layer = cls(2, 2), gcnrt.accelerate(cls(2, 2))
    found = type(layer)
    assert found is not cls and found == cls and cls == found and found in (torch.nn.Linear, cls)
    assert all(found != other for other in {pyg.GCNConv, pyg.SAGEConv, Negating, Registered, None} - {cls})
    assert not isinstance(untouched, gcnrt.nn.GCNConv)


class Choosing(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = torch.nn.ModuleList(cls(2, 2) for cls in (pyg.GCNConv, pyg.ResGatedGraphConv, Negating))

    def forward(self, x, edge_index):
        for conv in self.convs:
            x = conv(x, edge_index) + (1 if type(conv) == pyg.GCNConv else 0)  # noqa: E721
            x = x.sin() if type(conv) in (pyg.ResGatedGraphConv, Negating) else x
        return x


@pytest.mark.parametrize(
    "speed_up",
    [
        gcnrt.accelerate,
        lambda model: gcnrt.compile(model, inductor=False, strict=True),
        lambda model: torch.compile(gcnrt.accelerate(model), backend="eager"),
    ],
)
def test_a_model_may_branch_on_its_layers_types(speed_up):
    model, inputs = Choosing(), (torch.randn(3, 2), edge_list())
    expected = model(*inputs)
    torch.testing.assert_close(speed_up(model)(*inputs), expected)
