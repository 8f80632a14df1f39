"""Linear maps beside the aggregation: their order, mixed precision, and modules that must really be called."""

import pytest
import torch
import torch_geometric.nn
from nn.layer_cases import (
    EDGEWISE,
    GCN,
    GRAPH,
    LAYERS,
    NODES,
    SAGE,
    SG,
    TAG,
    WIDENING,
    WIDTH,
    Case,
    assert_same,
    each,
    random_inputs,
    results,
    unit_gcn,
)
from reference import assert_as_accurate_as_torch

import gcnrt
from gcnrt._native import C


@each([GCN, SAGE, GRAPH, SG, TAG, *WIDENING])
def test_aggregation_is_on_the_narrower_side(device, case):
    x, edge_index, _ = random_inputs(device)
    case.build(device=device)(x, edge_index)
    assert C.last_decision().problem.request.width == min(case.args[:2])


@each([*LAYERS, *WIDENING, GCN.using(normalize=False), GCN.using(normalize=False, bias=False), SAGE.using(aggr="max")])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("weighted", [False, True])
def test_autocast_gives_pygs_type_and_accuracy(device, case, dtype, weighted):
    x, edge_index, weight = random_inputs(device, torch.float32)
    x, weight = x.to(dtype).requires_grad_(), weight if weighted else None
    ours, theirs = case.pair(device, torch.float32)
    with torch.autocast(device, torch.bfloat16):
        y, expected = (case.call(layer, x, edge_index, weight) for layer in (ours, theirs))
    y.sum().backward()
    exact = case.call(theirs.double(), x.double(), edge_index, weight)
    assert y.dtype == expected.dtype and x.grad.dtype == dtype
    assert (y - exact).norm() <= 2 * (expected - exact).norm() + 1e-6 * exact.norm()


@each([GCN, SAGE, GRAPH])
def test_autocast_on_a_batch_of_features_gives_pygs_type(device, case):
    x, edge_index = torch.randn(2, NODES, WIDTH, device=device), random_inputs(device)[1]
    with torch.autocast(device, torch.bfloat16):
        ours, theirs = (layer(x, edge_index) for layer in case.pair(device, torch.float32))
    assert ours.dtype == theirs.dtype


def test_autocast_keeps_sums_in_float32(device):
    star = torch.stack([torch.arange(1, 4097), torch.zeros(4096, dtype=torch.int64)]).to(device)
    with torch.autocast(device, torch.bfloat16):
        assert unit_gcn(device, normalize=False)(torch.ones(4097, 1, device=device), star)[0] == 4096


@each([GCN, SAGE])
def test_a_grad_scaler_skips_a_step_that_overflows_and_takes_the_next(device, case):
    x, edge_index, _ = random_inputs(device, torch.float32)
    layer = case.build(device=device, dtype=torch.float32)
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
    scaler = torch.amp.GradScaler(device, init_scale=2.0**40, backoff_factor=2.0**-32)
    changed = []
    for _ in range(2):
        before = torch.nn.utils.parameters_to_vector(layer.parameters())
        optimizer.zero_grad()
        with torch.autocast(device, torch.float16):
            loss = layer(x, edge_index).float().square().mean()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        changed.append(not torch.equal(before, torch.nn.utils.parameters_to_vector(layer.parameters())))
    assert changed == [False, True]


CHANGES = {
    "hook": lambda lin: lin.register_forward_hook(lambda module, inputs, output: output.tanh()),
    "pre-hook": lambda lin: lin.register_forward_pre_hook(lambda module, inputs: inputs[0].tanh()),
    "backward hook": lambda lin: lin.register_full_backward_hook(lambda module, into, out: (2 * into[0],)),
    "parametrization": lambda lin: torch.nn.utils.parametrize.register_parametrization(lin, "weight", torch.nn.Tanh()),
    "forward": lambda lin: setattr(lin, "forward", lambda x: (x @ lin.weight.t()).tanh()),
    "bias": lambda lin: setattr(lin, "bias", torch.nn.Parameter(lin.weight.detach().sum(1))),
}


@pytest.mark.parametrize(
    "case, name", [(GCN, "lin"), (SAGE, "lin_l"), (SAGE, "lin_r"), (SG, "lin"), (TAG, "lins.0")], ids=str
)
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_linear_map_is_honoured_and_the_kernels_still_run(device, case, name, change):
    x, edge_index, _ = random_inputs(device)
    layers = case.pair(device)
    for layer in layers:
        CHANGES[change](layer.get_submodule(name))
    assert_same(*layers, lambda layer: layer(x, edge_index), x.requires_grad_())


def test_gcn_with_a_network_in_place_of_its_linear_map(device):
    x, edge_index, _ = random_inputs(device)
    layers = GCN.pair(device)
    for layer in layers:
        layer.lin = torch.nn.Sequential(layer.lin, torch.nn.Tanh())
    assert_same(*layers, lambda layer: layer(x, edge_index), x.requires_grad_())


@each(LAYERS + EDGEWISE)
def test_the_output_may_be_changed_in_place(device, case):
    x, edge_index, _ = random_inputs(device)
    assert_same(*case.pair(device), lambda layer: case.call(layer, x, edge_index).relu_(), x.requires_grad_())


WIDE = [Case(name, (256, 200)) for name in ("GCNConv", "SAGEConv", "SGConv", "GATConv", "GATv2Conv", "TransformerConv")]


@pytest.mark.gpu
@each([*WIDE, Case("GCNConv", (256, 300)), Case("SAGEConv", (256, 200), {"aggr": "max"})])
def test_large_products_run_on_our_kernels_in_both_directions(case):
    x, edge_index = torch.randn(30_000, 256, device="cuda"), torch.randint(30_000, (2, 60_000), device="cuda")
    if gcnrt.explain_linear(x, x[:200]).kernel != "hytis":
        pytest.skip("this GPU has no profile under which our product wins")

    def outputs(layer, x):
        y, gradients = results(layer, lambda layer: case.call(layer, x, edge_index), x.requires_grad_())
        return y, gradients[0], torch.cat([each.flatten() for each in gradients[1:] if each is not None])

    ours, theirs = case.pair("cuda", torch.float32)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as trace:
        found = outputs(ours, x)
    names = [event.name.split()[0] for event in trace.events() if "kernel=hytis" in event.name]
    assert names.count("gcnrt::linear") >= 3
    exact = outputs(case.build(torch_geometric.nn, "cuda", torch.float32).double(), x.detach().double())
    for our, their, reference in zip(found, outputs(theirs, x), exact, strict=True):
        assert_as_accurate_as_torch(our, their, reference.detach().cpu())


@pytest.mark.parametrize("learns_root", [False, True])
def test_a_maximum_copies_its_rows_only_if_pyg_would_not_save_them(device, learns_root):
    x, edge_index, _ = random_inputs(device)
    layer = gcnrt.nn.SAGEConv(WIDTH, WIDTH, aggr="max").to(x)
    layer.lin_r.requires_grad_(learns_root)
    rows, saved = x.requires_grad_() * 2, []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda each: saved.append(each.data_ptr()) or each, lambda each: each
    ):
        layer(rows, edge_index)
    assert saved.count(rows.data_ptr()) == 2 * learns_root  # By the maximum, and by the root's map.
