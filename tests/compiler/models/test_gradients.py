"""Rewriting changes nothing that autograd or an optimiser can see."""

import copy

import pytest
import quick_inductor
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from compiler.models.comparing import WIDTH, Function, assert_agree, graph, pair_of
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_geometric.utils import scatter

import gcnrt
from gcnrt.compiler import CompileWarning, backend


def gated(self, h, edge_index, e):
    return scatter(h[edge_index[0]] * self.linear(e), edge_index[1], dim_size=len(h))


LAYERS = {
    "bare": (lambda: Function(gated), 3),
    "GINEConv": (lambda: pyg.GINEConv(nn.Linear(WIDTH, WIDTH)), 3),
    "GINConv": (lambda: pyg.GINConv(nn.Linear(WIDTH, WIDTH), aggr="max"), 2),
    "FeaStConv": (lambda: pyg.FeaStConv(WIDTH, WIDTH), 2),
}


@pytest.mark.parametrize(
    ("name", "speed_up"),
    [*((name, gcnrt.compile) for name in LAYERS), *((name, gcnrt.accelerate) for name in [*LAYERS][1:])],
)
def test_a_residual_may_be_added_in_place_afterwards(device, name, speed_up):
    def body(self, x, *others):
        h = self.linear(x)
        h += self.block(h, *others)
        return h

    theirs = Function(body, block=LAYERS[name][0]()).to(device, torch.float64)
    speed_up((ours := copy.deepcopy(theirs)).block)
    assert_agree(ours, theirs, *graph(device)[: LAYERS[name][1]])


def test_a_residual_may_be_added_in_place_after_a_generated_kernel(generating):
    test_a_residual_may_be_added_in_place_afterwards("cpu", "GINEConv", gcnrt.compile)


@pytest.mark.parametrize("name", ["GINEConv", "GINConv"])
def test_a_residual_may_be_added_in_place_without_inductor(device, generating, name):
    ours, theirs = pair_of(LAYERS[name][0](), device, inductor=False)
    x, *others = graph(device)[: LAYERS[name][1]]

    def gradient(model):
        h = x.requires_grad_() * 1
        h += model(h, *others)
        return torch.autograd.grad(h.sin().sum(), x)

    torch.testing.assert_close(gradient(ours), gradient(theirs))


@pytest.mark.parametrize("name", ["bare", "GINEConv"])
def test_a_pass_without_gradients_takes_none_from_the_next(device, name):
    def body(self, x, *others):
        with torch.no_grad():
            teacher = self.block(x, *others)
        return teacher * self.block(x, *others)

    models, (x, *others) = pair_of(Function(body, block=LAYERS[name][0]()), device), graph(device)
    torch.testing.assert_close(*(torch.autograd.grad(each(x.requires_grad_(), *others).sum(), x) for each in models))


def test_what_only_an_unused_result_depends_on_gets_no_gradient(device):
    def body(self, x):
        h = self.linear(x)
        return self.wide(h.repeat(1, 3)).view(-1, 2, 3), self.other(h), h

    models, x = pair_of(Function(body, other=nn.Linear(WIDTH, 2)), device), graph(device)[0]
    for used in range(3):
        for model in models:
            model.zero_grad()
            model(x)[used].sum().backward()
        torch.testing.assert_close(*([each.grad for each in model.parameters()] for model in models))


def filled_in(self, h, other, edge_index):
    out = h.new_zeros(h.shape)
    out[:, :3] = h[:, :3]
    return self.wide(out.repeat(1, 3)), h


def with_a_teacher(self, h, other, edge_index):
    with torch.no_grad():
        teacher, same = scatter(other[edge_index[0]] * 2, edge_index[1], dim_size=len(h)), h.double()
    return same * teacher, other.sin()


def with_its_values(self, h, other, edge_index):
    return h.type_as(other) * other.mean(0).data.expand_as(other), other.sin()


def broadcast(self, h, other, edge_index):
    return [each.sin() for each in torch.broadcast_tensors(h, other.mean(0))]


def in_a_list(self, h, other, edge_index):
    return torch._foreach_mul([h, other], [self.wide.bias[0].expand_as(h), h])


def from_a_checkpoint(self, h, other, edge_index):
    def block(h, other):
        return scatter(h[edge_index[0]], edge_index[1], dim_size=len(h)).tanh(), (h * other).sin()

    return checkpoint(block, h, other, use_reentrant=False)


def detached_in_place(self, h, other, edge_index):
    return h * other.exp().detach_(), other.sin()


@pytest.mark.parametrize(
    "heads", [filled_in, with_a_teacher, with_its_values, broadcast, in_a_list, from_a_checkpoint, detached_in_place]
)
def test_an_unused_result_changes_no_gradient_of_a_used_one(device, heads):
    def body(self, x, edge_index):
        return heads(self, self.linear(x), self.other(x), edge_index)

    models, given = pair_of(Function(body, other=nn.Linear(WIDTH, WIDTH)), device), graph(device)[:2]
    for model in models:
        model(*given)[0].sin().sum().backward()
    torch.testing.assert_close(*([each.grad for each in model.parameters()] for model in models))


@pytest.mark.parametrize("measure", [torch.sqrt, torch.reciprocal, lambda squares: squares**0.5])
def test_an_unused_result_may_have_an_infinite_derivative(device, measure):
    def body(self, x):
        h = self.linear(x)
        return h.tanh(), measure((h[:, None] - h).square().sum(2)).mean()

    models, x = pair_of(Function(body), device), graph(device)[0]
    for model in models:
        model(x)[0].sin().sum().backward()
    torch.testing.assert_close(*(model.linear.weight.grad for model in models))


def test_a_parameter_learns_once_it_is_unfrozen(device):
    models = pair_of(Function(lambda self, x: self.wide(self.linear(x).tanh().repeat(1, 3))), device)
    for is_learned in (False, True):
        for model in models:
            model.linear.requires_grad_(is_learned)
        assert_agree(*models, graph(device)[0])


def test_a_frozen_gemm_and_one_that_gives_only_a_shape_are_joined_to_no_other():
    def body(self, x):
        return self.linear(x) + torch.zeros_like(self.shape(x)), self.frozen(x)

    parts = {"shape": nn.Linear(WIDTH, WIDTH), "frozen": nn.Linear(WIDTH, 2).requires_grad_(False)}
    (ours, theirs), x = pair_of(Function(body, **parts)), graph()[0]
    assert_agree(ours, theirs, x)
    assert not ours(x)[1].requires_grad


def test_a_view_may_be_written_to_beside_its_base_while_sizes_change(device):
    def body(self, x):
        h = self.linear(x).tanh().sin()
        last = h[-3:]
        torch._dynamo.graph_break()
        last.mul_(2)
        return h * 3

    models = pair_of(Function(body), device, strict=False)
    for nodes in (29, 31, 37):
        assert_agree(*models, graph(device, nodes)[0])


def test_dropout_that_is_off_returns_its_input():
    def body(self, x):
        h = self.linear(x)
        F.dropout(h, training=False).add_(1)
        return h

    assert_agree(*pair_of(Function(body)), graph()[0])


def test_an_optimisers_step_may_be_compiled_with_the_model():
    theirs, given = Function(gated).double(), graph()
    ours = copy.deepcopy(theirs)
    for model, wrap in ((ours, torch.compile(backend="gcnrt")), (theirs, lambda step: step)):
        optimizer = torch.optim.SGD([*model.linear.parameters()], 0.01, momentum=0.9)

        @wrap
        def step(model, optimizer):
            optimizer.zero_grad()
            model(*given).square().mean().backward()
            optimizer.step()

        for _ in range(3):
            step(model, optimizer)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("kind", [pyg.GCNConv, pyg.FeaStConv])
def test_pygs_hooks_fire_for_as_long_as_they_are_there(kind):
    ours, theirs = pair_of(Function(lambda self, *given: self.conv(*given).tanh(), conv=kind(WIDTH, WIDTH)), "cpu")
    given = graph()[:2]
    assert_agree(ours, theirs, *given)
    hooks = [each.conv.register_message_forward_hook(lambda *args: args[2] * 3) for each in (ours, theirs)]
    assert_agree(ours, theirs, *given)
    for hook in hooks:
        hook.remove()
    assert_agree(ours, theirs, *given)


def test_a_stored_activation_has_its_gradient():
    def body(self, *given):
        self.stored = gated(self, *given)
        return self.linear(self.stored.tanh()).square().sum()

    found, given = [], graph()
    for model in pair_of(Function(body), "cpu"):
        loss = model(*given)
        model.stored.retain_grad()
        model.stored.register_hook(lambda gradient: gradient / 2)
        loss.backward()
        found.append((model.stored.grad, model.linear.weight.grad))
    torch.testing.assert_close(*found)


def test_an_activation_may_have_a_hook_while_sizes_change(device):
    def body(self, x, edge_index):
        for _ in range(2):
            x = self.conv(x, edge_index).tanh()
            x.register_hook(lambda gradient: gradient * 2)
        return self.linear(x)

    models = pair_of(Function(body, conv=pyg.GraphConv(WIDTH, WIDTH)), device)
    for nodes in (29, 31):
        assert_agree(*models, *graph(device, nodes, 3 * nodes)[:2])


@pytest.mark.parametrize("signed", [lambda x, zero: zero, torch.mul, torch.full_like])
def test_the_two_zeros_are_not_taken_for_each_other(device, real_inductor, signed):
    def body(self, x):
        return self.linear(x.copysign(signed(x, 0.0)) + 2 * x.copysign(signed(x, -0.0)))

    with quick_inductor.installed():
        assert_agree(*pair_of(Function(body), device), graph(device)[0])


@pytest.mark.parametrize("inductor", [False, True])
def test_a_norm_over_one_column_drops_that_dimension(device, inductor):
    def body(self, x, edge_index):
        (source, target), h = edge_index, self.linear(x)
        lengths = (h[source, :1] - h[target, :1]).norm(dim=-1)
        return scatter(h[source] * lengths[:, None], target, dim_size=len(h)).mean()

    assert_agree(*pair_of(Function(body), device, inductor=inductor), *graph(device)[:2])


def test_a_checkpoint_may_close_over_a_size_that_changes(device):
    def body(self, x, edge_index):
        count = x.size(0)

        def layer(h):
            return scatter(self.norm(h)[edge_index[0]], edge_index[1], dim_size=count).tanh()

        return checkpoint(layer, self.linear(x), use_reentrant=False)

    models = pair_of(Function(body, norm=nn.BatchNorm1d(WIDTH)), device)
    for nodes in (29, 31):
        assert_agree(*models, *graph(device, nodes, 3 * nodes)[:2])


def test_a_checkpoint_may_hold_a_constant(device):
    def body(self, x):
        return checkpoint(lambda x: self.linear(x * x.new_tensor([2.0] * WIDTH)).tanh(), x, use_reentrant=False)

    assert_agree(*pair_of(Function(body), device), graph(device)[0])


def test_running_statistics_may_keep_their_history(device):
    def body(self, x, batch):
        return self.norm(self.linear(x), batch).tanh()

    models = pair_of(Function(body, norm=pyg.InstanceNorm(WIDTH, track_running_stats=True)), device)
    for _ in range(3):
        assert_agree(*models, x := graph(device)[0], torch.arange(len(x), device=device) // 7)


def test_a_float64_scalar_may_be_updated_in_place():
    def body(self, x):
        self.total.add_(x.max())
        return self.linear(x) / self.total.clone()

    models, x = pair_of(Function(body, total=nn.Buffer(torch.ones(())))), graph()[0]
    for nodes in (21, 15):
        assert_agree(*models, x[:nodes].clone())


def test_a_checkpoint_recomputes_though_compiling_fails(device, monkeypatch):
    def body(self, x):
        return checkpoint(lambda h: self.norm(h).tanh(), self.linear(x), use_reentrant=False)

    monkeypatch.setattr(backend, "rewrite_regions", lambda graph: 1 / 0)
    models, x = pair_of(Function(body, norm=nn.BatchNorm1d(WIDTH)), device, strict=False), graph(device)[0]
    with pytest.warns(CompileWarning, match="ZeroDivisionError"):
        for model in models:
            model(x).sin().sum().backward()
    torch.testing.assert_close(*([*model.buffers(), model.linear.weight.grad] for model in models))


def test_the_first_call_may_be_inside_a_checkpoint():
    models, given = pair_of(Function(gated), "cpu"), graph()
    for model in models:
        checkpoint(model, *given, use_reentrant=False).square().sum().backward()
    torch.testing.assert_close(*(model.linear.weight.grad for model in models))


def test_models_that_differ_in_a_constant_share_no_cached_code(real_inductor):
    for scales in ([1.0] * WIDTH, [*map(float, range(WIDTH))]):
        model = Function(lambda self, x, scales=scales: (self.linear(x) * torch.tensor(scales)).tanh())
        assert_agree(*pair_of(model), graph()[0])


def test_the_graph_may_be_retained_under_inductor(real_inductor):
    models, x = pair_of(Function(lambda self, x: self.linear(self.linear(x).tanh()).sin().sum()), "cpu"), graph()[0]
    for model in models:
        loss = model(x)
        loss.backward(retain_graph=True)
        loss.backward()
    torch.testing.assert_close(*(model.linear.weight.grad for model in models))
