"""Networks on edges and perceptrons on nodes, in whole models."""

import copy

import pytest
import torch
import torch.nn.functional as F
from compiler.models.comparing import WIDTH, Function, assert_agree, details, graph, outcome, pair_of
from torch import nn
from torch_geometric.utils import scatter

import gcnrt
from gcnrt.compiler.generation.network_choice import APART, NETWORK, verdict_on_network
from gcnrt.ops.programs import parse

pytestmark = pytest.mark.usefixtures("generating")


def perceptron(*widths, activation=nn.SiLU):
    layers = [each for pair in zip(widths, widths[1:], strict=False) for each in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


def mesh(model, x, edge_index, e):
    source, target = edge_index
    e = e + model.norm(model.first(torch.cat([e, x[source], x[target]], 1)))
    return x + model.second(torch.cat([x, scatter(e, target, dim_size=len(x))], 1)), e


def gated(model, x, edge_index, e):
    source, target = edge_index
    m = model.first(torch.cat([e, x[source] - x[target], e.sin()], 1))
    is_open = (gate := model.gate(m).sigmoid()) > 0.5
    means = scatter(m * gate + model.spread(gate), target, dim_size=len(x), reduce="mean")
    return means, scatter(m.masked_fill(is_open, 0), target, dim_size=len(x), reduce="max"), is_open


def forces(model, x, edge_index, e):
    (source, target), pos = edge_index, x.detach().requires_grad_()
    distance = (pos[source] - pos[target] + 0.1).square().sum(1, keepdim=True)
    for _ in range(2):
        weights = model.linear(F.softplus(model.spread(distance) + e @ model.linear.weight))
        x = scatter(weights * x[source], target, dim_size=len(x))
    return torch.autograd.grad(x.sin().sum(), pos, create_graph=True)


def deep(model, x, edge_index, e):
    rows = torch.stack([x, x.sin(), x.cos()], 1)
    return model.norm(model.deep(rows)).relu() + rows


BODIES = {mesh: 2, gated: 1, forces: 2, deep: 2}  # With their networks.


def model_of(body):
    parts = {"first": perceptron(3 * WIDTH, 9, WIDTH), "second": perceptron(2 * WIDTH, 4, WIDTH)}
    parts |= {"gate": nn.Linear(WIDTH, 1), "spread": nn.Linear(1, WIDTH), "deep": perceptron(*[WIDTH] * 7)}
    return Function(body, norm=nn.LayerNorm(WIDTH), **parts)


@pytest.mark.usefixtures("every_network")
@pytest.mark.parametrize("body", BODIES, ids=lambda body: body.__name__)
def test_a_model_with_networks_matches_itself_in_float64(device, body):
    ours, theirs = pair_of(model_of(body), device, inductor=body in (mesh, forces))
    assert_agree(ours, theirs, *graph(device))
    assert details(ours).count(f"Runs on {NETWORK}") >= BODIES[body] - 1 and "bytes of linear" not in details(ours)


def test_a_network_may_learn_through_a_frozen_batch_norm(device):
    model = model_of(mesh)
    model.first[1] = nn.BatchNorm1d(9).eval()
    model.first[1].running_mean.normal_()
    assert_agree(*pair_of(model, device), *graph(device))


@pytest.mark.usefixtures("every_network")
def test_autocast_runs_in_the_kernel(device):
    theirs, (x, edge_index, e) = model_of(mesh).to(device), graph(device)
    ours, exact = gcnrt.compile(copy.deepcopy(theirs), inductor=False), copy.deepcopy(theirs).double()
    with torch.autocast(torch.device(device).type, torch.bfloat16):
        found = [outcome(each, x.float(), edge_index, e.float())[:2] for each in (ours, theirs)]
    found.append(outcome(exact, x, edge_index, e)[:2])
    assert [each.dtype for each in found[0][0]] == [each.dtype for each in found[1][0]]
    mine, torchs, true = (torch.cat([y.flatten() for part in each for y in part if y is not None]) for each in found)
    assert (mine - true).norm() <= 2 * (torchs - true).norm()
    assert "bytes of cast" not in details(ours) and "bytes of linear" not in details(ours)


def chain(width, depth, dtype="float32"):
    terms = [f"load edge {dtype} 1 {width}", f"load shared {dtype} {width} {width}"]
    for at in range(depth):
        terms += [f"linear {at and len(terms) - 1} 1", f"relu {len(terms)}"]
    return parse(f"edge: {', '.join(terms)} -> edge {dtype} {len(terms) - 1}")


@pytest.mark.parametrize(
    ("program", "rows", "runner", "reason"),
    [
        (chain(128, 3), 300_000, NETWORK, "ns a row in one kernel"),
        (chain(256, 3, "bfloat16"), 300_000, NETWORK, "ns a row in one kernel"),
        (chain(128, 1), 300_000, APART, "ns apart"),
        (chain(128, 3), 1000, APART, "1,000 rows would leave most of a GPU idle"),
        (chain(128, 3, "float64"), 300_000, APART, "no float64"),
    ],
    ids=lambda each: "" if not isinstance(each, str) else each,
)
def test_the_analyzer_takes_a_network_only_where_it_pays(program, rows, runner, reason):
    verdict = verdict_on_network(program, rows, None)
    assert verdict.runner == runner and reason in verdict.reason
