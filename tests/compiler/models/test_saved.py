"""A tensor may change before the backward pass wherever the model as written allows it, and no other is copied."""

import pytest
import quick_inductor
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from compiler.models.comparing import EDGES, NODES, WIDTH, Function, assert_agree, graph, pair_of
from torch import nn
from torch_geometric.utils import scatter

MANY = 12_000  # Rows.
UPDATES = {"counted": lambda x: x.copy_(x.flip(0)), "hidden": lambda x: x.data.copy_(x.flip(0))}
# Each is given x, which as written it does not save.
BODIES = {
    "derived": lambda self, x: (self.linear.bias + x).sin(),
    "cloned": lambda self, x: self.linear(x.clone()),
    "a view of a clone": lambda self, x: self.linear.weight @ x.clone().t(),
    "a strided view": lambda self, x: (self.linear.bias[::2] + x[:, ::2]).sin(),
    "gathered": lambda self, x: x[torch.arange(2 * len(x), device=x.device) // 2] * self.linear.bias,
    "integers": lambda self, x: (self.linear.bias * (x + 1)).sin(),
}
# PyG's layer saves only what it has made of x.
REORDERED = {
    "sgc": (lambda: pyg.SGConv(WIDTH, 2), lambda self, x, edges: self.conv(x, edges)),
    "gcn2": (
        lambda: pyg.GCN2Conv(WIDTH, 0.1, 0.5, 1, shared_weights=False),
        lambda self, x, edges: self.conv(x + self.linear.bias, x, edges),
    ),
    "rgcn": (
        lambda: pyg.RGCNConv(WIDTH, WIDTH, 3, root_weight=False),
        lambda self, x, edges: self.conv(x, edges, edges[0] % 3),
    ),
    "learned weights": (pyg.LGConv, lambda self, x, edges: self.conv(x, edges, self.linear.bias.exp()[edges[0] % 3])),
}


@pytest.fixture(params=UPDATES.values(), ids=UPDATES)
def update(request, real_inductor):
    with quick_inductor.installed():
        yield request.param


def gradients(model, y):
    return torch.autograd.grad(y.square().sum(), [*model.parameters()], allow_unused=True)


def saved_by(call):
    """The address and the size of each."""
    call()
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        call()
    return [(x.untyped_storage().data_ptr(), x.numel()) for x in saved]


@pytest.mark.parametrize("name", BODIES)
def test_an_input_may_change(device, name, update):
    x = torch.randn(MANY, WIDTH, dtype=torch.float64, device=device).mul(3)

    def outcome(model, rows):
        own = x[:rows].long() if name == "integers" else x[:rows].clone()
        y = model(own)
        update(own)
        return gradients(model, y)

    models = pair_of(Function(BODIES[name]), device)
    for rows in (MANY, MANY - 1):  # The second is compiled for all sizes.
        torch.testing.assert_close(*(outcome(model, rows) for model in models))


@pytest.mark.parametrize("kind", [nn.Buffer, lambda x: nn.Parameter(x, requires_grad=False)], ids=["buffer", "frozen"])
def test_what_the_model_holds_may_change(device, kind, update):
    def body(self, x):
        return (self.linear(x) - self.centre).sin() @ self.queue.clone().detach()

    def outcome(model):
        y = model(x)
        update(model.centre), update(model.queue)
        return torch.autograd.grad(y.square().sum(), model.linear.weight)

    held, x = {"centre": kind(torch.randn(WIDTH)), "queue": kind(torch.randn(WIDTH, MANY))}, graph(device)[0]
    torch.testing.assert_close(*map(outcome, pair_of(Function(body, **held), device)))


def test_a_result_may_change(device, update):
    def body(self, x):
        h = self.linear(x)
        return h, (h + 1).sin()

    def outcome(model):
        h, y = model(x)
        update(h.detach())
        return gradients(model, y)

    x = graph(device)[0]
    torch.testing.assert_close(*map(outcome, pair_of(Function(body), device)))


@pytest.mark.parametrize("inductor", [False, True])
@pytest.mark.parametrize("layer", [lambda: pyg.GINEConv(nn.Identity()), lambda: pyg.CGConv(WIDTH, WIDTH)])
def test_the_features_that_a_layer_was_given_may_change(device, generating, layer, inductor, update):
    def body(self, x, edge_index, e):
        return self.conv(x + self.linear.bias, edge_index, e)

    def outcome(model):
        y = model(own := x.clone(), edge_index, features := e.clone())
        update(own), update(features)
        return gradients(model, y)

    x, edge_index, e = graph(device)
    torch.testing.assert_close(*map(outcome, pair_of(Function(body, conv=layer()), device, inductor=inductor)))


@pytest.mark.parametrize("inductor", [False, True])
@pytest.mark.parametrize("name", REORDERED)
def test_an_input_that_a_layer_multiplies_in_another_order_may_change(device, name, inductor, update):
    def outcome(model):
        y = model(own := x.clone(), edge_index)
        update(own)
        return gradients(model, y)

    (layer, body), (x, edge_index, _) = REORDERED[name], graph(device)
    torch.testing.assert_close(*map(outcome, pair_of(Function(body, conv=layer()), device, inductor=inductor)))


def test_a_gradient_uses_what_a_buffer_held_before_its_update(device, real_inductor):
    def body(self, x):
        y = (self.linear(x) / (self.scale + 1)).sin()
        self.scale.lerp_(y.detach().var(0), 0.5)
        return y

    assert_agree(*pair_of(Function(body, scale=nn.Buffer(torch.ones(WIDTH))), device), graph(device)[0])


def test_a_gradient_uses_what_a_buffer_held_between_two_updates(device, real_inductor):
    def body(self, x, rows):
        self.bank[rows] = x[:2]
        return self.linear(self.bank.clone()) * (self.bank + 1)

    def outcome(model):
        return gradients(model, model(x, rows) + model(x.sin(), rows))

    x, rows = graph(device)[0], torch.tensor([3, 1], device=device)
    torch.testing.assert_close(*map(outcome, pair_of(Function(body, bank=nn.Buffer(torch.randn(9, WIDTH))), device)))


@pytest.mark.parametrize("inductor", [False, True])
def test_edge_features_that_the_model_as_written_saves_are_not_copied(device, generating, inductor):
    def body(self, x, edge_index, e):
        return scatter((self.linear(x)[edge_index[0]] * e).tanh(), edge_index[1], dim_size=len(x)), self.linear(e).sum()

    (ours, _), given = pair_of(Function(body), device, inductor=inductor), graph(device)
    large = {address for address, size in saved_by(lambda: ours(*given)) if size >= EDGES * WIDTH}
    assert large == {given[2].data_ptr()}


def test_a_frozen_table_is_not_copied_for_a_few_of_its_rows(device, real_inductor):
    table = nn.Parameter(torch.randn(MANY, WIDTH), requires_grad=False)
    ours, _ = pair_of(Function(lambda self, ids: F.silu(self.table[ids] + self.linear.bias), table=table), device)
    ids = torch.arange(NODES, device=device)
    with quick_inductor.installed():
        assert max(size for _, size in saved_by(lambda: ours(ids))) <= NODES * WIDTH
