"""A block that repeats is compiled once, and the model gives what it gave."""

import operator

import pytest
import quick_inductor
import torch
import torch_geometric.nn as pyg
from compiler.models.comparing import WIDTH, assert_agree, details, graph, pair_of
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_geometric.utils import degree

from gcnrt import _dynamo

pytestmark = pytest.mark.usefixtures("small_blocks")


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.side = pyg.GraphConv(WIDTH, WIDTH), nn.BatchNorm1d(WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, x, edge_index):
        return self.norm(self.conv(x, edge_index)).tanh()


class Deep(nn.Module):
    """`step` takes a layer, x, the edges and a list, which is returned beside the last x."""

    def __init__(self, step, is_tied=False):
        super().__init__()
        self.step, self.first = step, nn.Linear(WIDTH, WIDTH)
        self.layers = nn.ModuleList([Layer()] * 4 if is_tied else [Layer() for _ in range(4)])

    def forward(self, x, edge_index):
        x, kept = self.first(x).sin(), []
        for layer in self.layers:
            x = self.step(layer, x, edge_index, kept)
        return x.cos(), kept


def residual(layer, x, edge_index, kept):
    return x + layer(x, edge_index)


def keeping(layer, x, edge_index, kept):
    kept.append(layer.side(x).tanh())
    return layer(x, edge_index)


def scaled_by_degree(layer, x, edge_index, kept):
    return layer(x, edge_index) / degree(edge_index[1], len(x), x.dtype).add(1).sqrt()[:, None] * len(x) ** -0.5


def with_a_teacher(layer, x, edge_index, kept):
    with torch.no_grad():
        teacher = layer.side(x).sigmoid()
    return layer(x, edge_index) * teacher


def with_a_target(layer, x, edge_index, kept):
    with torch.no_grad():
        target = x.reshape(-1, WIDTH)
    return layer(x, edge_index) - target


def in_place(layer, x, edge_index, kept):
    y = layer(x, edge_index).clone()
    y[:, :2].mul_(2)
    return y.relu_() + x


def checkpointed(layer, x, edge_index, kept):
    return checkpoint(lambda x: (x + layer.conv(x, edge_index).tanh()).sin(), x, use_reentrant=False)


@pytest.mark.parametrize(
    "step", [residual, keeping, scaled_by_degree, with_a_teacher, with_a_target, in_place, checkpointed]
)
def test_a_deep_model_agrees(device, step):
    ours, theirs = pair_of(Deep(step), device)
    assert_agree(ours, theirs, *graph(device)[:2])
    assert "Compiled once a block that runs" in details(ours)


def test_a_tied_block_serves_changing_sizes_and_evaluation(device, monkeypatch):
    compiled, inductor = [], _dynamo.inductor
    monkeypatch.setattr(
        _dynamo, "inductor", lambda part, *args, **kw: compiled.append(part) or inductor(part, *args, **kw)
    )
    ours, theirs = pair_of(Deep(scaled_by_degree, is_tied=True), device)
    for nodes in 21, 25, 30:
        assert_agree(ours, theirs, *graph(device, nodes, 3 * nodes + 1)[:2])
    with torch.no_grad():
        assert_agree(ours.eval(), theirs.eval(), *graph(device)[:2])
    assert len(compiled) == 3 * 3


def test_a_frozen_layer_is_compiled_apart(device):
    model = Deep(residual)
    model.first.requires_grad_(False), model.layers[0].requires_grad_(False)
    assert_agree(*pair_of(model, device), *graph(device)[:2])


def detaching(layer, x, edge_index, kept):
    return layer(x.detach(), edge_index)


@pytest.mark.parametrize(("step", "loss"), [(keeping, lambda out: out[1][1]), (detaching, lambda out: out[0])])
def test_a_parameter_that_the_loss_does_not_reach_gets_no_gradient(device, step, loss):
    ours, theirs = pair_of(Deep(step), device)
    args = graph(device)[:2]
    for model in ours, theirs:
        loss(model(*args)).sum().backward()
    torch.testing.assert_close(*([each.grad for each in model.parameters()] for model in (ours, theirs)))
    assert "Compiled once" in details(ours)


def test_a_gradient_inside_the_model_keeps_it_whole(device):
    class Forces(Deep):
        def forward(self, x, edge_index):
            x = x.clone().requires_grad_()
            return torch.autograd.grad(super().forward(x, edge_index)[0].sum(), x, create_graph=True)

    ours, theirs = pair_of(Forces(lambda layer, x, *_: (x + layer.side(x).tanh()).sin().exp().cos()), device)
    assert_agree(ours, theirs, *graph(device)[:2])
    assert "Compiled once" not in details(ours)


@pytest.mark.parametrize("join", [operator.and_, operator.or_, operator.xor])
def test_masks_that_are_inputs_are_joined(device, join):
    class Masked(Deep):
        def forward(self, x, edge_index, is_labelled, is_training):
            return super().forward(x, edge_index)[0] * join(is_labelled, is_training)

    x, edge_index, _ = graph(device)
    assert_agree(*pair_of(Masked(residual), device), x, edge_index, x > 0, x.abs() > 1)


def pooled_twice(y, x, ids):
    return pyg.global_max_pool(y, ids + 1), pyg.global_mean_pool(y.sin().cos(), ids + 1)


def masked_twice(y, x, ids):
    return y[x[:, 0] > 0].sum(0), y.sin().cos().exp()[x[:, 0] > 0].sum(0)


def masked_by_a_view(y, x, ids):
    mask = x[:, 0] > 0
    return y[mask].sum(0), y.sin()[mask.reshape(-1)].sum(0)


@pytest.mark.parametrize("read_out", [pooled_twice, masked_twice, masked_by_a_view])
def test_a_size_may_be_counted_twice(device, read_out, real_inductor):
    class Counting(Deep):
        def forward(self, x, edge_index, ids):
            return read_out(super().forward(x, edge_index)[0], x, ids)

    x, edge_index, _ = graph(device)
    ours, theirs = pair_of(Counting(residual), device)
    with quick_inductor.installed():
        assert_agree(ours, theirs, x, edge_index, torch.arange(len(x), device=device) // 5)
    assert "Compiled once" in details(ours)


def test_a_mask_in_the_loss_stays_in_the_last_part(device):
    class Masked(Deep):
        def forward(self, x, edge_index):
            return super().forward(x, edge_index)[0][x[:, 0] > 0].mean()

    ours, theirs = pair_of(Masked(residual), device)
    assert_agree(ours, theirs, *graph(device)[:2])
    assert "Compiled once" in details(ours)


@pytest.mark.parametrize("updates_first", [False, True])
def test_a_buffer_may_change_before_the_backward_pass(device, updates_first):
    class Averaging(Deep):
        def forward(self, x, edge_index):
            if updates_first:
                self.scale.lerp_(x.var(0), 0.5)
                return super().forward(x, edge_index)[0] / (self.scale + 1)
            y = super().forward(self.first(x) / (self.scale + 1), edge_index)[0]
            self.scale.lerp_(y.detach().var(0), 0.5)
            return y

    model, (x, edge_index, _) = Averaging(residual), graph(device)
    model.scale = nn.Buffer(torch.ones(WIDTH))
    ours, theirs = pair_of(model, device)
    for model in ours, theirs:
        (model(x, edge_index) * model(x.sin(), edge_index)).sum().backward()
    torch.testing.assert_close(*([each.grad for each in model.parameters()] for model in (ours, theirs)))
