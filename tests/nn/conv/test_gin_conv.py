"""GINEConv's edge features."""

import pytest
import torch
from nn.layer_cases import GINE, NODES, WIDTH, assert_same, each, edge_features, random_inputs
from torch.profiler import ProfilerActivity, profile

import gcnrt
from gcnrt.ops.programs import kernels

UNPROJECTED = GINE.using(edge_dim=None)


@each(
    [GINE, UNPROJECTED, GINE.using(train_eps=True), GINE.using(flow="target_to_source")]
    + [GINE.using(aggr=aggr) for aggr in ("mean", "max", "min")]
)
def test_it_gives_pygs_outputs_and_gradients(device, case):
    x, edge_index, _ = random_inputs(device)
    edge_attr = edge_features(edge_index.shape[1], x, case.options["edge_dim"] or WIDTH).requires_grad_()
    assert_same(*case.pair(device), lambda layer: layer(x, edge_index, edge_attr), x.requires_grad_(), edge_attr)


@pytest.mark.parametrize("of_nodes, of_edges", [((3,), (20,)), ((3,), (3, 20)), ((), (3, 20)), ((), (1,)), ((), ())])
def test_features_broadcast_as_in_pyg(device, of_nodes, of_edges):
    edge_index = random_inputs(device)[1][:, :20]
    shapes = (*of_nodes, NODES, WIDTH), (*of_edges, WIDTH)
    x, edge_attr = (torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True) for shape in shapes)
    assert_same(*UNPROJECTED.pair(device), lambda layer: layer(x, edge_index, edge_attr), x, edge_attr)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64], ids=str)
def test_edge_features_of_a_narrower_type(device, dtype):
    x, edge_index, _ = random_inputs(device)
    edge_attr = (3 * edge_features(edge_index.shape[1], x, WIDTH)).to(dtype)
    assert_same(*UNPROJECTED.pair(device), lambda layer: layer(x, edge_index, edge_attr), x.requires_grad_())


def test_the_forward_pass_makes_no_tensor_of_messages():
    x, edge_attr = torch.randn(1000, 64, requires_grad=True), torch.randn(50_000, 64)
    layer, edge_index = gcnrt.nn.GINEConv(torch.nn.Identity()), torch.randint(1000, (2, 50_000))
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True, acc_events=True) as recorded:
        layer(x, edge_index, edge_attr)
    assert x.nbytes <= max(event.nbytes() for event in recorded.profiler.kineto_results.events()) < edge_attr.numel()


@pytest.mark.parametrize("width, message", [(None, "edge_attr is None"), (2, "2 wide and x 6, .* edge_dim=2")])
def test_missing_or_unfit_edge_features_are_named(width, message):
    x, edge_index, _ = random_inputs()
    with pytest.raises(ValueError, match=message):
        UNPROJECTED.build()(x, edge_index, width and edge_features(edge_index.shape[1], x, width))


def test_edge_features_of_the_wrong_length_are_named():
    x, edge_index, _ = random_inputs()
    with pytest.raises(ValueError, match=r"edge_attr has shape \[5, 3\], but the graph has 20 edges"):
        GINE.build()(x, edge_index[:, :20], edge_features(5, x))


@pytest.mark.parametrize("aggr", ["sum", "mean"])
@pytest.mark.parametrize("generates", [False, True])
def test_encoded_features_may_be_updated_in_place_afterwards(device, monkeypatch, aggr, generates):
    monkeypatch.setattr(kernels, "can_generate", lambda device: generates)
    x, edge_index, _ = random_inputs(device)
    edge_attr = edge_features(edge_index.shape[1], x, WIDTH)

    def call(layer):
        y = layer(x, edge_index, encoded := edge_attr * 2)
        return y + encoded.add_(1).mean()

    assert_same(*UNPROJECTED.using(aggr=aggr).pair(device), call, x.requires_grad_(), edge_attr.requires_grad_())
