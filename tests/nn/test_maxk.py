"""The MaxK layers, against their formulas in dense matrices."""

import copy
import pickle
import warnings

import pytest
import torch
from reference import and_gradients, gcn_matrix, random_edges
from sparse_reference import keep_largest

import gcnrt
from gcnrt.nn import MaxK, MaxKGCNConv, MaxKGINConv, MaxKSAGEConv
from gcnrt.recording import CaptureWarning

EDGES = random_edges(30, 30, 150)
MATRIX = EDGES.dense()
FORMULAS = {
    MaxKGCNConv: lambda layer, x, h: gcn_matrix(EDGES) @ h,
    MaxKSAGEConv: lambda layer, x, h: MATRIX @ h / MATRIX.sum(1, keepdim=True).clamp(min=1) + layer.lin_root(x),
    MaxKGINConv: lambda layer, x, h: MATRIX @ h + (1 + layer.eps) * h,
}
every_layer = pytest.mark.parametrize("kind", FORMULAS)


def make(kind, **options):
    layer = kind(6, 20, 4, **({"eps": 0.5, "train_eps": True} if kind is MaxKGINConv else {}), **options)
    torch.nn.init.normal_(layer.bias)
    return layer.double()


@every_layer
@pytest.mark.parametrize("shape", [(30, 6), (2, 30, 6)], ids=str)
def test_results_and_gradients_follow_the_formula(device, kind, shape):
    layer, x = make(kind), torch.randn(shape, dtype=torch.float64, requires_grad=True)
    expected = FORMULAS[kind](layer, x, keep_largest(layer.lin(x), 4)) + layer.bias
    moved = copy.deepcopy(layer).to(device)
    ours = and_gradients(moved(x.to(device), EDGES.index.to(device)), [x, *moved.parameters()])
    torch.testing.assert_close(ours, and_gradients(expected, [x, *layer.parameters()]), check_device=False)


def test_keeping_everything_is_gcnconv(device):
    dense, sparse = gcnrt.nn.GCNConv(6, 20).to(device), MaxKGCNConv(6, 20, 20).to(device)
    sparse.load_state_dict(dense.state_dict())
    given = torch.randn(30, 6, device=device), EDGES.index.to(device), torch.rand(EDGES.count, device=device)
    torch.testing.assert_close(sparse(*given), dense(*given))


def test_sage_takes_a_bipartite_graph(device):
    given, layer = random_edges(30, 12, 80), MaxKSAGEConv((6, -1), 20, 4, aggr="sum")
    sources, targets = torch.randn(30, 6), torch.randn(12, 9)
    y = layer.to(device)((sources.to(device), targets.to(device)), given.index.to(device))
    expected = given.scatter(keep_largest(layer.cpu().lin(sources), 4)) + layer.lin_root(targets)
    torch.testing.assert_close(y.cpu(), expected)


def test_dropout_drops_kept_values_and_only_in_training(device):
    layer, x = MaxKGCNConv(6, 20, 4, dropout=0.5).to(device), torch.randn(500, 6, device=device)
    no_edges, kept = torch.empty(2, 0, dtype=torch.long, device=device), keep_largest(layer.lin(x), 4)
    y = layer(x, no_edges)
    torch.testing.assert_close(y, 2 * kept * (y != 0))
    assert 900 < y.count_nonzero() < 1100
    torch.testing.assert_close(layer.eval()(x, no_edges), kept)


def test_the_activation_keeps_the_largest(device):
    x = torch.randn(3, 5, 9, device=device)
    assert torch.equal(MaxK(4)(x), keep_largest(x, 4))


@every_layer
def test_a_compiled_layer_gives_the_same(device, kind):
    layer, x = make(kind).to(device), torch.randn(30, 6, dtype=torch.float64, device=device, requires_grad=True)
    torch.compiler.reset()
    results = [
        and_gradients(each(x, EDGES.index.to(device)), [x, *layer.parameters()])
        for each in (layer, torch.compile(layer, fullgraph=True, backend="aot_eager"))
    ]
    torch.testing.assert_close(*results)


@every_layer
def test_autocast_keeps_16_bit_values(device, kind):
    layer, x = kind(6, 20, 20).to(device), torch.randn(30, 6, device=device)
    with torch.autocast(device, torch.bfloat16):
        y = layer(x, EDGES.index.to(device))
    y.sum().backward()
    assert y.dtype == torch.bfloat16
    assert (y - layer(x, EDGES.index.to(device))).norm() < 0.02 * y.norm()


@every_layer
def test_the_report_names_the_kernel_and_a_pickle_forgets_it(device, kind):
    layer = make(kind, kernel="sag").to(device)
    layer(torch.randn(30, 6, dtype=torch.float64, device=device), EDGES.graph(device))
    assert [(row.kernel, row.falls_back) for row in gcnrt.report(layer)] == [("spgemm", False)]
    assert [(row.kernel, row.falls_back) for row in gcnrt.report(pickle.loads(pickle.dumps(layer)))] == [(None, False)]


@pytest.mark.gpu
@every_layer
def test_a_captured_step_trains_as_the_plain_one(kind):
    x, edge_index = torch.randn(30, 6, dtype=torch.float64, device="cuda"), EDGES.index.cuda()

    def trainer(layer):
        optimizer = torch.optim.SGD(layer.parameters(), lr=0.01)

        def step():
            optimizer.zero_grad()
            loss = layer(x, edge_index).square().mean()
            loss.backward()
            optimizer.step()
            return loss

        return step

    layer = make(kind).cuda()
    plain, captured = trainer(copy.deepcopy(layer)), gcnrt.capture(trainer(layer))
    with warnings.catch_warnings(action="error", category=CaptureWarning):
        for _ in range(8):
            torch.testing.assert_close(captured(), plain())


@pytest.mark.parametrize(
    ("make_layer", "message"),
    [
        (lambda: MaxKGCNConv(6, 20, 21), "k is 21, but must be from 1 to the width, 20"),
        (lambda: MaxKGINConv(6, 20, 4, dropout=2), "dropout is 2"),
        (lambda: MaxKSAGEConv(6, 20, 4, aggr="max"), "aggr is 'max'"),
        (lambda: MaxK(0), "k is 0"),
    ],
)
def test_bad_options_are_refused(make_layer, message):
    with pytest.raises(ValueError, match=message):
        make_layer()


@every_layer
def test_an_argument_that_is_no_tensor_is_named(kind):
    x = torch.randn(30, 6, dtype=torch.float64)
    with pytest.raises(TypeError, match="edge_index is a list, but must be a tensor"):
        make(kind)(x, EDGES.index.tolist())
    with pytest.raises(TypeError, match="x is a ndarray, but must be a tensor"):
        make(kind)(x.numpy(), EDGES.index)
