"""GATConv, GATv2Conv and TransformerConv give the outputs and gradients of PyG's layers, whatever their options."""

import pickle

import pytest
import torch
import torch_geometric.nn as pyg
from hypothesis import given
from hypothesis import strategies as st
from nn.layer_cases import (
    ATTENTION,
    EDGEWISE,
    GAT,
    GATV2,
    GINE,
    NODES,
    TRANSFORMER,
    WIDTH,
    Case,
    assert_same,
    assert_values,
    column,
    each,
    edge_features,
    edge_list,
    random_inputs,
    with_unit_weights,
)
from torch_geometric import EdgeIndex

import gcnrt

LOOPING = [GAT, GATV2]
WITH_FEATURES = [case.using(edge_dim=3) for case in ATTENTION]
SHARED_OPTIONS = [{"concat": False}, {"bias": False}, {"flow": "target_to_source"}, {"aggr": "mean"}]
LOOPING_OPTIONS = [
    {"add_self_loops": False},
    {"add_self_loops": False, "aggr": "mean"},
    {"negative_slope": 0.7},
    {"residual": True},
    {"residual": True, "concat": False},
]
OPTIONS = [
    *(case.using(**options) for case in ATTENTION for options in SHARED_OPTIONS),
    *(case.using(**options) for case in LOOPING for options in LOOPING_OPTIONS),
    *(Case(case.name, (WIDTH, 4), {"concat": False}) for case in ATTENTION),
    *(Case(case.name, ((WIDTH, WIDTH), 4, 2)) for case in ATTENTION),
    GATV2.using(share_weights=True),
    *(TRANSFORMER.using(**options) for options in ({"beta": True}, {"beta": True, "concat": False})),
    TRANSFORMER.using(root_weight=False),
]


@each(ATTENTION + OPTIONS)
def test_without_edge_features(device, case):
    x, edge_index, _ = random_inputs(device)
    assert_same(*case.pair(device), lambda layer: layer(x, edge_index), x.requires_grad_())


@each([case.using(edge_dim=3) for case in ATTENTION + OPTIONS])
def test_with_edge_features(device, case):
    x, edge_index, _ = random_inputs(device)
    edge_attr = edge_features(edge_index.shape[1], x).requires_grad_()
    assert_same(*case.pair(device), lambda layer: layer(x, edge_index, edge_attr), x.requires_grad_(), edge_attr)


@each(LOOPING)
@pytest.mark.parametrize(
    "fill_value", ["sum", "add", "min", "max", "mul", 0.5, 2, torch.tensor([1.0, 2, 3]), torch.eye(NODES, 3)], ids=str
)
@pytest.mark.filterwarnings("ignore:The usage of `scatter")
def test_the_features_of_added_loops(device, case, fill_value):
    x, edge_index, _ = random_inputs(device)
    edge_attr = edge_features(edge_index.shape[1], x).requires_grad_()
    layers = case.using(edge_dim=3, fill_value=fill_value).pair(device)
    assert_same(*layers, lambda layer: layer(x, edge_index, edge_attr), edge_attr)


@each([GAT, GAT.using(edge_dim=1), GATV2.using(edge_dim=1)])
def test_one_feature_may_be_a_vector_and_gat_ignores_it_without_edge_dim(device, case):
    x, edge_index, weight = random_inputs(device)
    assert_same(*case.pair(device), lambda layer: layer(x, edge_index, weight), weight.requires_grad_())


@given(
    st.sampled_from(ATTENTION + WITH_FEATURES + [GINE]),
    st.integers(1, 30),
    st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29))),
)
def test_on_any_small_graph(device, case, nodes, pairs):
    edge_index = edge_list(pairs, device) % nodes
    x = torch.randn(nodes, WIDTH, dtype=torch.float64, device=device, requires_grad=True)
    assert_same(*case.pair(device), lambda layer: case.call(layer, x, edge_index), x)


def test_without_edges_or_loops_gat_gives_zeros_and_a_gradient_of_zeros(device):
    layer, x = with_unit_weights(gcnrt.nn.GATConv(1, 1, add_self_loops=False), device), column(device=device)
    y = layer(x, edge_list([], device))
    assert_values(torch.cat([y, *torch.autograd.grad(y.sum(), x)]), [0] * 6)


@each([GAT.using(edge_dim=3, add_self_loops=False), *WITH_FEATURES])
def test_without_edges_the_same_parameters_have_no_gradient(device, case):
    x, edge_index = random_inputs(device)[0], edge_list([], device)

    def without_gradient(layer):
        layer(x, edge_index, edge_features(0, x)).sum().backward()
        return [name for name, each in layer.named_parameters() if each.grad is None]

    ours, theirs = map(without_gradient, case.pair(device))
    assert ours == theirs


def bipartite(device, targets):
    """((sources' features, targets'), edges among which is a loop)."""
    x = [torch.randn(count, WIDTH, dtype=torch.float64, device=device, requires_grad=True) for count in (7, targets)]
    pairs = torch.stack([torch.randint(7, (30,)), torch.randint(targets, (30,))])
    return tuple(x), torch.cat([pairs, torch.ones(2, 1, dtype=torch.int64)], 1).to(device)


@each(
    [Case(case.name, ((WIDTH, WIDTH), 4, 2)) for case in ATTENTION]
    + [GAT.using(residual=True), GAT.using(aggr="mean"), GATV2.using(share_weights=True, residual=True), GINE]
    + [TRANSFORMER.using(edge_dim=3, beta=True), GAT.using(edge_dim=3, fill_value=0.5)]
)
@pytest.mark.parametrize("targets", [4, 9])
def test_a_pair_of_features(device, case, targets):
    x, edge_index = bipartite(device, targets)
    edge_attr = edge_features(31, x[0]) if "edge_dim" in case.options else None
    assert_same(*case.pair(device), lambda layer: layer(x, edge_index, edge_attr), *x)


@each([GAT, GAT.using(residual=True, edge_dim=3), GINE])
@pytest.mark.parametrize("size", [None, (7, 4)])
@pytest.mark.parametrize("wrapped", [False, True])
def test_targets_without_features(device, case, size, wrapped):
    (x, _), edge_index = bipartite(device, 4)
    edges = EdgeIndex(edge_index, sparse_size=(7, 4)) if wrapped else edge_index
    assert_same(*case.pair(device), lambda layer: layer((x, None), edges, edge_features(31, x), size), x)


@each([Case(case.name, (-1, 4, 2), {"edge_dim": -1}) for case in ATTENTION] + [Case("GATConv", ((-1, -1), 4))])
def test_lazy_widths_draw_pygs_parameters(device, case):
    x, edge_index, _ = random_inputs(device)
    outputs = []
    for layer in (case if case.name == "TransformerConv" else case.using(residual=True)).pair(device):
        torch.manual_seed(2)
        outputs.append([layer(x, edge_index, edge_features(edge_index.shape[1], x)) for _ in range(2)])
    torch.testing.assert_close(*outputs)


@each(LOOPING)
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr], ids=str)
def test_sparse_features(device, case, layout):
    x, edge_index, _ = random_inputs(device)
    x = x.relu().to_sparse(layout=layout)
    assert_same(*case.pair(device), lambda layer: layer(x, edge_index))


@each(ATTENTION + WITH_FEATURES + [GINE])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_autocast_gives_pygs_type_and_accuracy(device, case, dtype):
    x, edge_index, _ = random_inputs(device, dtype)
    ours, theirs = case.pair(device, torch.float32)
    with torch.autocast(device, torch.bfloat16):
        y, expected = (case.call(layer, x.requires_grad_(), edge_index) for layer in (ours, theirs))
    y.sum().backward()
    exact = case.call(theirs.double(), x.double(), edge_index)
    assert y.dtype == expected.dtype and x.grad.dtype == dtype
    assert (y - exact).norm() <= 2 * (expected - exact).norm()


def test_the_mean_of_a_hubs_half_precision_features_does_not_overflow(device):
    star = torch.stack([torch.arange(1, 4097), torch.zeros(4096, dtype=torch.int64)]).to(device)
    layer = with_unit_weights(gcnrt.nn.GATConv(1, 1, edge_dim=1), device).half()
    x, edge_attr = torch.ones(4097, 1, device=device).half(), torch.full((4096,), 100.0, device=device).half()
    assert_values(layer(x, star, edge_attr)[0], [1])


@each(ATTENTION)
def test_dropout_is_unbiased_and_only_in_training(device, case):
    x, edge_index, _ = random_inputs(device)
    ours, theirs = case.using(dropout=0.4).pair(device)
    expected, copies = theirs.eval()(x, edge_index), 2000
    offsets = NODES * torch.arange(copies, device=device).repeat_interleave(edge_index.shape[1])
    draws = ours(x.repeat(copies, 1), edge_index.repeat(1, copies) + offsets).unflatten(0, (copies, NODES))
    assert (draws[:, 0].std(0) > 1e-3).all()
    assert ((draws.mean(0) - expected).abs() <= 5 * draws.std(0) / copies**0.5 + 1e-9).all()
    torch.testing.assert_close(ours.eval()(x, edge_index), expected)


@pytest.mark.parametrize("case, name", [(GAT, "lin"), (WITH_FEATURES[0], "lin_edge"), (GATV2, "lin_r")], ids=str)
def test_a_hook_on_a_linear_map_is_honoured_and_the_kernels_still_run(device, case, name):
    x, edge_index, _ = random_inputs(device)
    layers = case.pair(device)
    for layer in layers:
        layer.get_submodule(name).register_forward_hook(lambda module, inputs, output: output.tanh())
    assert_same(*layers, lambda layer: case.call(layer, x, edge_index), x.requires_grad_())


@each(EDGEWISE)
@pytest.mark.parametrize("kernel, other", [("sag", "spmm"), ("spmm", "sag")])
def test_a_layers_kernel_comes_before_the_options(device, case, kernel, other):
    x, edge_index, _ = random_inputs(device)
    ours = case.using(kernel=kernel).build(device=device)
    with gcnrt.options(kernel=other):
        assert_same(ours, case.build(pyg, device), lambda layer: case.call(layer, x, edge_index))
    assert gcnrt.report(ours)[0].kernel == kernel


@each(EDGEWISE)
def test_an_accelerated_layer_and_its_pickle_run_the_kernels(device, case):
    x, edge_index, _ = random_inputs(device)
    swapped = gcnrt.accelerate(case.build(pyg, device), strict=True)
    for ours in (swapped, pickle.loads(pickle.dumps(swapped))):
        assert_same(ours, case.build(pyg, device), lambda layer: case.call(layer, x, edge_index))
        assert gcnrt.report(ours)[0].kernel is not None


@pytest.mark.parametrize(
    "case, arguments, message",
    [
        (GATV2, lambda x, edges: ((x, None), edges), "targets' features are None"),
        (TRANSFORMER, lambda x, edges: ((x, None), edges), "targets' features are None"),
        (GATV2, lambda x, edges: (x, edges, x), "has no edge_dim"),
        (WITH_FEATURES[2], lambda x, edges: (x, edges), "edge_attr is None, .* edge_dim=3"),
        (WITH_FEATURES[0], lambda x, edges: (x, edges, x[:, :3]), r"edge_attr has shape \[12, 3\], .* edges"),
        (GAT, lambda x, edges: (x, edges, None, (NODES, 20)), "`size` or the graph says 20"),
    ],
    ids=["v2 pair", "transformer pair", "no edge_dim", "no features", "rows", "size"],
)
def test_a_mistake_is_named(case, arguments, message):
    with pytest.raises(ValueError, match=message):
        case.build()(*arguments(*random_inputs()[:2]))


@pytest.mark.parametrize("offset", [0, 10, 5e6])
@pytest.mark.parametrize("name", ["TransformerConv", "GATConv", "GATv2Conv"])
def test_gradients_are_as_accurate_as_pygs_far_from_the_origin(device, name, offset):
    def gradients(layer, x, edges, given):
        return torch.autograd.grad(layer(x, edges), [*layer.parameters()], given.to(x))

    squares = 0
    for seed in range(12):
        torch.manual_seed(seed)
        theirs, ours = (getattr(library, name)(8, 8, heads=2).to(device) for library in (pyg, gcnrt.nn))
        ours.load_state_dict(theirs.state_dict())
        x, edges = (torch.randn(200, 8) + offset).to(device), torch.randint(200, (2, 3000)).to(device)
        given = torch.randn(200, 16)
        found = [gradients(layer, x, edges, given) for layer in (ours, theirs)]
        exact = gradients(theirs.double(), x.double(), edges, given)
        squares += torch.tensor([[(a - b).square().sum() for a, b in zip(each, exact, strict=True)] for each in found])
    assert (squares[0].sqrt() <= 2 * squares[1].sqrt()).all()
