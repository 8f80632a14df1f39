"""PyG's layers, models and transforms that need pyg-lib, on gcnrt's geometry."""

import copy

import pytest
import torch
import torch_geometric.nn as pyg
import torch_geometric.transforms as T
from geometry_reference import nearest_pairs, squared_distances
from torch.nn import Linear, Module
from torch_geometric.data import Data

import gcnrt
from gcnrt import nn

pytestmark = pytest.mark.filterwarnings("ignore:We do not recommend", "ignore:The usage of `scatter")


def cloud(device, points=60):
    return torch.rand(points, 3, device=device), torch.arange(points, device=device) * 3 // points


CALLS = {
    "knn": lambda of, x, batch: of.knn(x, x[::2], 3, batch, batch[::2]),
    "knn_graph": lambda of, x, batch: of.knn_graph(x, 30, batch, batch_size=5),
    "radius": lambda of, x, batch: of.radius(x, x[::2], 0.5, batch, batch[::2], 4),
    "radius_graph": lambda of, x, batch: of.radius_graph(x, 0.5, batch, max_num_neighbors=None),
    "fps": lambda of, x, batch: of.fps(x, batch, 0.3),
    "nearest": lambda of, x, batch: of.nearest(x, x[::2], batch, batch[::2]),
    "voxel_grid": lambda of, x, batch: of.voxel_grid(x, [0.3, 0.2], batch + 1),
    "graclus": lambda of, x, batch: of.graclus(nn.knn_graph(x, 3), x.flatten()),
}


@pytest.mark.parametrize("name", CALLS)
def test_pygs_functions_give_what_ours_do(device, name):
    inputs = cloud(device)
    ours, theirs = ((torch.manual_seed(1), CALLS[name](of, *inputs))[1] for of in (nn, pyg))
    assert getattr(nn, name) is not getattr(pyg, name) and torch.equal(ours, theirs)


def test_transforms_work(device):
    pos, _ = cloud(device)
    assert torch.equal(T.KNNGraph(4)(Data(pos=pos)).edge_index, nn.knn_graph(pos, 4))
    assert torch.equal(T.RadiusGraph(0.3)(Data(pos=pos)).edge_index, nn.radius_graph(pos, 0.3))
    assert len(T.GridSampling(0.5)(Data(pos=pos)).pos) == 8


def test_dynamic_edge_conv_is_edge_conv_on_the_nearest(device):
    (x, batch), layer = cloud(device), nn.DynamicEdgeConv(Linear(6, 4), k=5).to(device)
    edge_index = nearest_pairs(squared_distances(x, x, batch, batch), 5).flip(0).to(device)
    messages = layer.nn(torch.cat([x[edge_index[1]], x[edge_index[0]] - x[edge_index[1]]], 1))
    torch.testing.assert_close(layer(x, batch), messages.view(60, 5, 4).amax(1))


def test_an_unsorted_batch_is_refused_in_pygs_code_too(device):
    x, batch = cloud(device)
    calls = [
        lambda: pyg.DynamicEdgeConv(Linear(6, 4), 3).to(device)(x, batch.flip(0)),
        lambda: pyg.GravNetConv(3, 4, 2, 2, 3).to(device)(x, batch.flip(0)),
        lambda: pyg.XConv(3, 4, 3, 2, 2).to(device)(x, x, batch.flip(0)),
        lambda: pyg.knn_graph(x, 3, batch.flip(0)),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="batch must be sorted"):
            call()


def test_torchscript_takes_our_functions_and_pygs_layers(device):
    def edges(x: torch.Tensor, batch: torch.Tensor) -> torch.Tensor:
        return nn.radius_graph(x, 0.5, batch)

    inputs = cloud(device)
    assert torch.equal(torch.jit.script(edges)(*inputs), edges(*inputs))
    layer = pyg.DynamicEdgeConv(Linear(6, 4), 3).to(device)
    torch.testing.assert_close(torch.jit.script(layer)(*inputs), layer(*inputs))


class SetAbstraction(Module):
    """A level of PointNet++."""

    def __init__(self):
        super().__init__()
        self.conv = nn.PointNetConv(Linear(6, 4), add_self_loops=False)

    def forward(self, pos, batch):
        centres = nn.fps(pos, batch, 0.5, random_start=False)
        row, col = nn.radius(pos, pos[centres], 0.5, batch, batch[centres])
        x = self.conv((pos, None), (pos, pos[centres]), torch.stack([col, row]))
        return nn.knn_interpolate(x, pos[centres], pos, batch[centres], batch)


class Calling(Module):
    def __init__(self, inner, call):
        super().__init__()
        self.inner, self.call = inner, call

    def forward(self, pos, batch):
        return self.call(self.inner, pos, batch)


def on_spline(layer, pos, batch):
    edge_index = nn.knn_graph(pos, 4)
    return layer(pos, edge_index, (pos[edge_index[0]] - pos[edge_index[1]] + 1) / 2)


MODELS = {
    "DynamicEdgeConv": lambda: nn.DynamicEdgeConv(Linear(6, 4), k=5),
    "GravNetConv": lambda: nn.GravNetConv(3, 4, 2, 2, k=3),
    "PointNet++": SetAbstraction,
    "SchNet": lambda: Calling(nn.SchNet(8, 8, 1, 4, cutoff=0.5), lambda net, pos, batch: net(batch + 1, pos, batch)),
    "XConv": lambda: Calling(nn.XConv(3, 4, 3, 2, 2), lambda layer, pos, batch: layer(pos, pos, batch)),
    "SplineConv": lambda: Calling(nn.SplineConv(3, 4, 3, 3), on_spline),
}


@pytest.mark.filterwarnings("error::gcnrt.compiler.errors.CompileWarning")
@pytest.mark.parametrize("name", MODELS)
def test_compiled_models_give_the_same(device, name):
    plain = MODELS[name]().to(device).double()
    compiled = gcnrt.compile(copy.deepcopy(plain), inductor=False)
    for _ in range(2):
        (pos, batch), results = cloud(device), []
        for model in plain, compiled:
            y = model(pos.double(), batch)
            results.append((y, *torch.autograd.grad(y.square().sum(), [*model.parameters()])))
        torch.testing.assert_close(*results)


def test_install_gives_pygs_models_our_functions(device):
    pos, batch = cloud(device)
    model = pyg.SchNet(8, 8, 1, 4, cutoff=0.5).to(device)
    expected = model(batch + 1, pos, batch)
    gcnrt.install()
    try:
        assert pyg.models.schnet.radius_graph is pyg.radius_graph is nn.radius_graph
        torch.testing.assert_close(model(batch + 1, pos, batch), expected)
    finally:
        gcnrt.uninstall()


def test_each_operators_fake_result_has_its_shape(device):
    (x, batch), ops = cloud(device), torch.ops.gcnrt
    kernel = batch.new_tensor([3, 4, 5]), batch.new_tensor([1, 0, 1]), 2
    calls = [
        (ops.neighbours, x, None, None, None, 99, None, True, None, False),
        (ops.neighbours, x, x[:9], batch, batch[:9], 4, 0.5, False, None, True),
        (ops.nearest, x, x[:9], None, None),
        (ops.farthest, x, batch, 0.5, None),
        (ops.cloud_offsets, batch, None),
        (ops.voxels, x, batch, x.new_ones(3), None, None),
        (ops.match, nn.knn_graph(x, 2), None, torch.randperm(60, device=device)),
        (ops.spline_values, x, *kernel, [0]),
        (ops.spline_indices, x, *kernel),
    ]
    for operator, *args in calls:
        assert torch.library.opcheck(operator.default, tuple(args), test_utils="test_faketensor")
