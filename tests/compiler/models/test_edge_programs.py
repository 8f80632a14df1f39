"""Edge programs in whole models."""

import pytest
import torch
import torch.nn.functional as F
from compiler.models.comparing import WIDTH, Function, assert_agree, details, graph, pair_of
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_geometric.utils import scatter, softmax

pytestmark = pytest.mark.usefixtures("generating")


def edge_conv(model, x, edge_index, e):
    source, target = edge_index
    rows = model.wide(torch.cat([x[target], x[source], x[source].sin()], 1))
    return scatter(F.leaky_relu(model.norm(rows), 0.2), target, dim_size=len(x), reduce="max")


@pytest.mark.parametrize(("inductor", "options"), [(True, {}), (False, {}), (False, {"track_running_stats": False})])
def test_batch_normalisation_over_edges_stores_no_rows(device, inductor, options):
    norm = nn.BatchNorm1d(WIDTH, affine=not options, **options)
    for each in norm.parameters():
        nn.init.normal_(each)
    ours, theirs = pair_of(Function(edge_conv, norm=norm), device, inductor=inductor)
    for _ in range(2):
        assert_agree(ours, theirs, *graph(device))
    assert "edge_program" in details(ours) and "For each edge" not in details(ours)


def test_running_statistics_are_updated_before_anything_else_uses_them(device):
    def body(model, x, edge_index, e):
        source, target = edge_index
        rows = model.norm(x[source] * model.linear(x)[target])
        return scatter(rows + model.norm.running_mean.clone() + model.norm(e), target, dim_size=len(x))

    assert_agree(*pair_of(Function(body, norm=nn.BatchNorm1d(WIDTH)), device, inductor=False), *graph(device))


def test_towers_types_and_a_narrow_encoder_are_read_in_one_pass(device):
    def body(model, x, edge_index, e):
        (source, target), kinds = edge_index, edge_index[0] % 3
        encoded, x = model.encoder(e[:, :1]), model.linear(x)
        for _ in range(2):
            m = (x[source] + encoded).relu() * model.table(kinds)
            x = scatter(softmax(m, target, num_nodes=len(x)) * m, target, dim_size=len(x))
        towers = torch.stack([x[source] + x.sin()[target], x.cos()[source] + x[target]], 1)
        return torch.cat([scatter(towers, target, dim_size=len(x), reduce=how) for how in ("mean", "min", "max")])

    model = Function(body, encoder=nn.Linear(1, WIDTH), table=nn.Embedding(3, WIDTH))
    ours, theirs = pair_of(model, device)
    assert_agree(ours, theirs, *graph(device))
    assert "For each edge" not in details(ours)


@pytest.mark.usefixtures("every_network")
def test_a_narrow_encoder_starts_no_network(device):
    def body(model, x, edge_index, e):
        m = (model.up(x)[edge_index[0]] + model.encoder(e[:, :2])).relu()
        return scatter(softmax(m, edge_index[1], num_nodes=len(x)) * m, edge_index[1], dim_size=len(x))

    ours, theirs = pair_of(Function(body, up=nn.Linear(WIDTH, 8), encoder=nn.Linear(2, 8)), device, inductor=False)
    assert_agree(ours, theirs, *graph(device, edges=100))
    assert "For each edge" not in details(ours)


def test_a_matrix_for_each_edge_is_never_made(device):
    def body(model, x, edge_index, e):
        matrices = model.matrices(e.tanh()).view(-1, WIDTH, 4)
        return scatter((x[edge_index[0], None] @ matrices).squeeze(1), edge_index[1], dim_size=len(x), reduce="mean")

    ours, theirs = pair_of(Function(body, matrices=nn.Linear(WIDTH, WIDTH * 4)), device, inductor=False)
    assert_agree(ours, theirs, *graph(device))
    assert "bytes of linear" not in details(ours) and "edge_program" in details(ours)


def test_an_infinite_feature_stays_one_through_an_edges_matrix(device):
    def body(model, x, edge_index, e):
        messages = (x[edge_index[0], None] @ model.matrices(e).view(-1, WIDTH, 4)).squeeze(1)
        return scatter(messages, edge_index[1], dim_size=len(x))

    ours, theirs = pair_of(Function(body, matrices=nn.Linear(WIDTH, WIDTH * 4)), device, inductor=False)
    x, edge_index, e = graph(device)
    x[3, 1], x[5, 0], x[7, 2] = torch.inf, -torch.inf, torch.nan
    assert (y := theirs(x, edge_index, e)).isinf().any()
    torch.testing.assert_close(ours(x, edge_index, e), y, equal_nan=True)
    assert "bytes of linear" not in details(ours)


WRITTEN_LATER = {
    "a root": lambda model, s, d, e: (s * d + e + 9).pow(0.5),
    "a concatenation": lambda model, s, d, e: model.wide(torch.cat([s, d, e], 1)),
    "a product with constants": lambda model, s, d, e: s.detach() * e,
}


@pytest.mark.parametrize("name", WRITTEN_LATER)
def test_what_torch_does_not_save_may_be_written_to(device, name):
    def body(model, x, edge_index, e):
        return WRITTEN_LATER[name](model, x[edge_index[0]], x[edge_index[1]], e)

    def gradient(model):
        y = model(x, edge_index, features := e * 1).mul_(2)
        features.mul_(2)
        return torch.autograd.grad(y.sin().sum(), e)

    (ours, theirs), (x, edge_index, e) = pair_of(Function(body), device, inductor=False), graph(device)
    e.requires_grad_()
    torch.testing.assert_close(gradient(ours), gradient(theirs))


def test_forces_are_differentiated_again(device):
    def body(model, x, edge_index, e):
        (source, target), pos = edge_index, x.detach().requires_grad_()
        distance = (pos[source] - pos[target] + 0.1).square().sum(1, keepdim=True)
        energy = scatter(F.silu(model.linear(pos)[source] * distance), target, dim_size=len(x), reduce="mean")
        return torch.autograd.grad(energy.sin().sum(), pos, create_graph=True)

    ours, theirs = pair_of(Function(body), device)
    assert_agree(ours, theirs, *graph(device))
    assert "Runs on a generated kernel" in details(ours)


def test_operands_and_results_may_be_written_to_before_the_backward_pass(device):
    def body(model, x, edge_index, e, centre):
        return scatter((x[edge_index[0]] + e - centre).tanh(), edge_index[1], dim_size=len(x))

    def gradients(model):
        rows, features, centre = x * 1, e * 1, x.new_ones(WIDTH)
        y = model(rows, edge_index, features, centre)
        for each in (rows, features, centre, y):
            each *= 2
        return torch.autograd.grad(y.sin().sum(), (x, e))

    (ours, theirs), (x, edge_index, e) = pair_of(Function(body), device, inductor=False), graph(device)
    x.requires_grad_(), e.requires_grad_()
    torch.testing.assert_close(gradients(ours), gradients(theirs))
    assert "edge_program" in details(ours)


@pytest.mark.parametrize("inductor", [False, True])
def test_batch_normalisation_may_be_checkpointed(device, inductor):
    def body(model, *given):
        return checkpoint(edge_conv, model, *given, use_reentrant=False)

    ours, theirs = pair_of(Function(body, norm=nn.BatchNorm1d(WIDTH)), device, inductor=inductor)
    assert_agree(ours, theirs, *graph(device))
    assert "edge_program" in details(ours)
