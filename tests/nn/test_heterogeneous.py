"""SAGEConv under HeteroConv and to_hetero: PyG's numbers, from one aggregation for all relations."""

import copy
import pickle

import pytest
import torch
import torch_geometric.nn as pyg
from reference import assert_as_accurate_as_torch, random_edges

import gcnrt
from gcnrt._native import C
from gcnrt.ops.conv import Conv

NODES = {"author": 30, "paper": 50, "venue": 4, "ghost": 0}
WIDTHS = {"author": 6, "paper": 9, "venue": 2, "ghost": 3}
EDGES = {
    ("author", "writes", "paper"): 200,
    ("paper", "by", "author"): 200,
    ("paper", "cites", "paper"): 40,
    ("paper", "in", "venue"): 50,
    ("author", "edits", "paper"): 0,
    ("venue", "prints", "paper"): 50,
    ("ghost", "haunts", "paper"): 0,
    ("paper", "summons", "ghost"): 0,
}


def inputs(device, dtype=torch.float64):
    xs = {name: torch.randn(count, WIDTHS[name], dtype=dtype).to(device) for name, count in NODES.items()}
    edges = {
        kind: random_edges(NODES[kind[0]], NODES[kind[2]], count, seed=seed).index.to(device)
        for seed, (kind, count) in enumerate(EDGES.items())
    }
    return xs, edges


class TwoLayers(torch.nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.first, self.last = pyg.SAGEConv((-1, -1), 8, **options), pyg.SAGEConv(8, 5, **options)

    def forward(self, x, edge_index):
        return self.last(self.first(x, edge_index).relu_(), edge_index=edge_index)


def converted(combine="sum", **options):
    return pyg.to_hetero(TwoLayers(**options), (list(NODES), list(EDGES)), combine)


def hetero_conv(combine="sum", **options):
    convs = {
        kind: pyg.SAGEConv(
            (WIDTHS[kind[0]], WIDTHS[kind[2]]), 7, **{"aggr": "mean" if at % 3 else "sum", "bias": at != 2} | options
        )
        for at, kind in enumerate(EDGES)
    }
    return pyg.HeteroConv(convs, combine)


def twins(model, xs, edges):
    """(PyG's, ours), with any lazy parameters made."""
    model = model.to(xs["paper"])
    model(xs, edges)
    return model, gcnrt.accelerate(copy.deepcopy(model))


def results(model, xs, edges, used=NODES):
    xs = {name: x.detach().requires_grad_() for name, x in xs.items()}
    ys, parameters = model(xs, edges), dict(model.named_parameters())
    loss = sum(y.sin().sum() for name, y in ys.items() if name in used)
    gradients = torch.autograd.grad(loss, [*xs.values(), *parameters.values()], allow_unused=True)
    return ys, dict(zip([*xs, *parameters], gradients, strict=True))


def assert_matches_pyg(model, xs, edges, together=True, **options):
    theirs, ours = twins(model, xs, edges)
    found, expected = results(ours, xs, edges, **options), results(theirs, xs, edges, **options)
    torch.testing.assert_close(found, expected)
    assert list(found[0]) == list(expected[0]) and ran_together(ours) == together


def ran_together(model):
    return any("relations in one aggregation" in row.reason for row in gcnrt.report(model))


@pytest.mark.parametrize("combine", ["sum", "mean", "max", "mul"])
def test_to_hetero_matches_pyg(device, combine):
    assert_matches_pyg(converted(combine), *inputs(device))


@pytest.mark.parametrize("combine", ["sum", "mean", "min", "cat", None])
def test_hetero_conv_matches_pyg(device, combine):
    assert_matches_pyg(hetero_conv(combine), *inputs(device))


def test_pygs_graph_sage_is_converted_too(device):
    model = pyg.to_hetero(pyg.GraphSAGE((-1, -1), 8, 3, 4), (list(NODES), list(EDGES)))
    assert_matches_pyg(model, *inputs(device))


@pytest.mark.parametrize("make", [converted, hetero_conv])
def test_what_the_loss_does_not_use_gets_no_gradient(device, make):
    assert_matches_pyg(make(), *inputs(device), used=["venue"])


def test_each_backward_pass_uses_its_own_outputs_even_inside_another(device):
    def gradients(model):
        ys, parameters, found = model(xs, edges), [*model.parameters()], []

        def backward(name):
            found.append(torch.autograd.grad(ys[name], parameters, ys[name].detach(), True, allow_unused=True))

        def interrupt(*_):  # As another thread might.
            hook.remove()
            backward("author")

        hook = ys["venue"].grad_fn.register_hook(interrupt)
        backward("venue")
        backward("paper")
        return found

    xs, edges = inputs(device)
    torch.testing.assert_close(*map(gradients, twins(hetero_conv(), xs, edges)))


@pytest.mark.parametrize("frozen", ["lin_l.weight", "lin_l.bias", "lin_r.weight", "weight"])
def test_frozen_parameters_leave_the_others_gradients_right(device, frozen):
    def gradients(model):
        for name, parameter in model.named_parameters():
            parameter.requires_grad_(frozen not in name)
        learned = [each for each in model.parameters() if each.requires_grad]
        return torch.autograd.grad(model(xs, edges)["paper"].sin().sum(), learned, allow_unused=True)

    xs, edges = inputs(device)
    torch.testing.assert_close(*map(gradients, twins(hetero_conv(), xs, edges)))


def test_relations_may_be_missing_reordered_int32_or_all_empty(device):
    xs, edges = inputs(device)
    assert_matches_pyg(hetero_conv(), xs, dict([*edges.items()][3:0:-1]))
    assert_matches_pyg(hetero_conv(), xs, {kind: each[:, :0] for kind, each in edges.items()})
    theirs, ours = twins(hetero_conv(), xs, edges)
    narrow = {kind: each.int() if "paper" in kind[:1] else each for kind, each in edges.items()}
    torch.testing.assert_close(ours(xs, edge_index_dict=narrow), theirs(xs, edges))


def test_float32_is_as_accurate_as_pyg(device):
    xs, edges = inputs(device, torch.float32)
    theirs, ours = twins(hetero_conv(), xs, edges)
    exact = copy.deepcopy(theirs).double()({name: x.double() for name, x in xs.items()}, edges)["paper"]
    assert_as_accurate_as_torch(ours(xs, edges)["paper"], theirs(xs, edges)["paper"], exact.detach().cpu())


def test_autocast_gives_pygs_types(device):
    xs, edges = inputs(device, torch.float32)
    theirs, ours = twins(converted(), xs, edges)
    with torch.autocast(device, torch.bfloat16):
        found, expected = ours(xs, edges), theirs(xs, edges)
    torch.testing.assert_close(found, expected, rtol=0.05, atol=0.05)
    gradients = [
        torch.autograd.grad(ys["paper"].sum(), model.last["paper__cites__paper"].lin_l.weight)
        for ys, model in ((found, ours), (expected, theirs))
    ]
    torch.testing.assert_close(*gradients, rtol=0.05, atol=0.2)
    assert ran_together(ours)


def test_low_precision_rounds_the_rows_that_are_summed(device):
    xs, edges = inputs(device, torch.float32)
    theirs, ours = twins(pyg.HeteroConv({kind: pyg.SAGEConv((-1, -1), 16) for kind in [*EDGES][:3]}), xs, edges)
    with gcnrt.options(precision="bf16"):
        found, expected = ours(xs, edges)["paper"], theirs(xs, edges)["paper"]
    assert 2**-12 < (found - expected).norm() / expected.norm() < 2**-8 and ran_together(ours)


def test_second_derivatives_match_pyg(device):
    def curvature(model):
        x = xs["author"].detach().requires_grad_()
        loss = model(xs | {"author": x}, edges)["paper"].sin().sum()
        (slope,) = torch.autograd.grad(loss, x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), [x, *model.parameters()], materialize_grads=True)

    xs, edges = inputs(device)
    torch.testing.assert_close(*map(curvature, twins(converted(), xs, edges)))


@pytest.mark.parametrize("make", [converted, hetero_conv])
def test_a_gradient_penalty_gives_no_gradient_to_what_the_loss_does_not_use(device, make):
    def gradients(model):
        x = xs["paper"].detach().requires_grad_()
        loss = model(xs | {"paper": x}, edges)["venue"].sin().sum()
        (slope,) = torch.autograd.grad(loss, x, create_graph=True)
        return torch.autograd.grad(loss + slope.square().sum(), [*model.parameters()], allow_unused=True)

    xs, edges = inputs(device)
    torch.testing.assert_close(*map(gradients, twins(make(), xs, edges)))


def test_the_calls_do_not_grow_with_the_relations_and_nothing_is_built_twice(device, monkeypatch):
    xs, edges = inputs(device)
    _, ours = twins(converted(), xs, edges)
    results(ours, xs, edges)
    calls = []

    def counting(name, function):
        return lambda *arguments: calls.append(name) or function(*arguments)

    for owner, name in (C, "aggregate"), (Conv, "forward"), (Conv, "backward"):
        monkeypatch.setattr(owner, name, counting(name, getattr(owner, name)))
    for name in "build_structure", "shared_structure":
        monkeypatch.setattr(C, name, lambda *_: pytest.fail("a Graph was built"))
    results(ours, xs, dict(edges))
    # Each of two layers sums its parameters and its nodes, both ways.
    assert calls == ["aggregate", "forward"] * 2 + ["backward", "aggregate"] * 2


def test_a_layer_is_three_autograd_nodes(device):
    xs, edges = inputs(device)
    ys = twins(hetero_conv(), xs, edges)[1](xs, edges)
    nodes, count = {y.grad_fn for y in ys.values()}, 0
    while nodes := {node for node in nodes if node is not None and node.next_functions}:
        nodes, count = {earlier for node in nodes for earlier, _ in node.next_functions}, count + len(nodes)
    assert count == 3


def test_a_write_to_any_relation_is_seen(device):
    xs, edges = inputs(device)
    theirs, ours = twins(hetero_conv(), xs, edges)
    ours(xs, edges)
    edges["paper", "in", "venue"][1].fill_(2)
    torch.testing.assert_close(ours(xs, edges), theirs(xs, edges))


@pytest.mark.parametrize(("row", "value"), [(0, 50), (1, 4), (1, -1)])
def test_an_index_that_belongs_to_the_next_type_is_refused(device, row, value):
    xs, edges = inputs(device)
    _, ours = twins(hetero_conv(), xs, edges)
    edges["paper", "in", "venue"][row, 7] = value
    with pytest.raises(IndexError, match=rf"relation 3.*edge_index\[{row}, 7\] is {value}"):
        ours(xs, edges)


@pytest.mark.parametrize("make", [converted, hetero_conv])
@pytest.mark.parametrize("options", [{"aggr": "max"}, {"normalize": True}, {"root_weight": False}])
def test_other_layers_run_one_by_one(make, options):
    assert_matches_pyg(make(**options), *inputs("cpu"), together=False)


def test_a_hook_fires_and_an_excluded_layer_stays_pygs():
    xs, edges = inputs("cpu")
    theirs, ours = twins(converted(), xs, edges)
    for model in (theirs, ours):
        model.first["paper__in__venue"].register_forward_hook(lambda _, __, y: 2 * y)
    torch.testing.assert_close(ours(xs, edges), theirs(xs, edges))
    code = gcnrt.accelerate(theirs, exclude="last.paper__in__venue").code
    assert "self.first(" in code and "self.last(" not in code


@pytest.mark.parametrize("make", [converted, hetero_conv])
def test_a_lazy_model_keeps_its_keys_and_survives_copies_and_a_second_accelerate(make):
    xs, edges = inputs("cpu", torch.float32)
    model = make()
    keys = list(model.state_dict())
    expected = gcnrt.accelerate(model)(xs, edges)
    for each in (model, gcnrt.accelerate(copy.deepcopy(model)), pickle.loads(pickle.dumps(model))):
        torch.testing.assert_close(each(xs, edges), expected)
        assert list(each.state_dict()) == keys and ran_together(each)


def test_it_compiles():
    xs, edges = inputs("cpu", torch.float32)
    kinds = [*EDGES][:3]
    model = pyg.to_hetero(TwoLayers(), (["author", "paper"], kinds))
    theirs, ours = twins(model, xs, edges)
    torch.testing.assert_close(torch.compile(ours, backend="eager", fullgraph=True)(xs, edges), theirs(xs, edges))


@pytest.mark.gpu
def test_a_captured_step_trains_as_pyg_does():
    def trained(model, wrap):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

        @wrap
        def step():
            optimizer.zero_grad()
            model(xs, edges)["paper"].square().mean().backward()
            optimizer.step()

        for _ in range(8):
            step()
        return model.state_dict()

    xs, edges = inputs("cuda")
    theirs, ours = twins(converted(), xs, edges)
    torch.testing.assert_close(trained(ours, gcnrt.capture), trained(theirs, lambda step: step))
