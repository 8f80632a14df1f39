"""torch.func's transforms, against the reference's plain loops and reverse mode."""

import pytest
import torch
from torch.func import functional_call, grad, hessian, jacfwd, jacrev, jvp, stack_module_state, vmap
from torch_features.cases import CASES, FEW_CASES, WIDTH, assert_close, batch, models, outcome

import gcnrt

reverse = torch.autograd.functional


def stacked(results):
    return torch.stack(list(results))


@pytest.mark.parametrize("dim", [0, 2])
@pytest.mark.parametrize("case", CASES)
def test_vmap_over_features(device, case, dim):
    (ours, theirs), (x, edges, weight) = models(case, device), batch(device)
    xs = torch.stack([x, x.cos(), -x], dim)
    expected = stacked(theirs(each, edges, weight) for each in xs.unbind(dim))
    assert_close(vmap(ours, (dim, None, None))(xs, edges, weight), expected)


@pytest.mark.parametrize("case", FEW_CASES)
def test_vmap_over_weights_and_over_whole_graphs(device, case):
    ours, theirs = models(case, device)
    batches = [batch(device) for _ in range(3)]
    xs, edges, weights = map(stacked, zip(*batches, strict=True))
    assert_close(vmap(ours)(xs, edges, weights), stacked(theirs(*each) for each in batches))
    expected = stacked(theirs(xs[0], edges[0], weight) for weight in weights)
    assert_close(vmap(ours, (None, None, 0))(xs[0], edges[0], weights), expected)


@pytest.mark.parametrize("case", ["GCNConv", "GCNConv widening", "SAGEConv"])
def test_vmap_over_an_ensemble(device, case):
    ours, theirs = zip(*(models(case, device) for _ in range(3)), strict=True)
    inputs = batch(device)
    results = vmap(lambda state: functional_call(ours[0], state, inputs))(stack_module_state(list(ours)))
    assert_close(results, stacked(model(*inputs) for model in theirs))


@pytest.mark.parametrize("case", ["GCNConv", "GCNConv weighted", "SAGEConv max"])
def test_gradients_for_each_sample(device, case):
    (ours, theirs), (x, edges, weight) = models(case, device), batch(device)
    xs = torch.randn(3, *x.shape, device=device)
    slope = grad(lambda state, x: functional_call(ours, state, (x, edges, weight)).sin().sum())
    expected = zip(*(outcome(theirs, each, edges, weight)[1][1:] for each in xs), strict=True)
    assert_close(list(vmap(slope, (None, 0))(dict(ours.named_parameters()), xs).values()), list(map(stacked, expected)))


@pytest.mark.parametrize("case", CASES)
def test_jvp_and_jacobians(device, case):
    x, edges, weight = batch(device, 6, 14)
    ours, theirs = (lambda x, weight, model=model: model(x, edges, weight) for model in models(case, device))
    tangents, expected = (x.cos(), weight.sin()), reverse.jacobian(theirs, (x, weight))
    change = sum(torch.tensordot(*pair, dims=pair[1].dim()) for pair in zip(expected, tangents, strict=True))
    assert_close(jvp(ours, (x, weight), tangents)[1], change)
    assert_close(jacrev(ours, (0, 1))(x, weight), expected)
    assert_close(jacfwd(ours, (0, 1))(x, weight), expected)


@pytest.mark.parametrize("case", FEW_CASES)
def test_hessians(device, case):
    x, edges, weight = batch(device, 5, 12)
    ours, theirs = (lambda x, w, model=model: model(x, edges, w).sin().sum() for model in models(case, device))
    expected = reverse.hessian(theirs, (x, weight))
    assert_close(hessian(ours, (0, 1))(x, weight), expected)
    assert_close(jacrev(jacfwd(ours, (0, 1)), (0, 1))(x, weight), expected)
    assert_close(jacfwd(jacfwd(ours, (0, 1)), (0, 1))(x, weight), expected)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_layer_cached_under_a_transform_serves_plain_calls(device, weighted):
    (ours, theirs), (x, edges, weight) = models("GCNConv weighted" if weighted else "GCNConv", device), batch(device)
    ours.conv.cached = True
    grad(lambda x: ours(x, edges, weight).sum())(x)
    assert_close(outcome(ours, x, edges, weight), outcome(theirs, x, edges, weight))


def test_vmap_over_nothing_gives_nothing(device):
    x, edges, weight = batch(device)
    graph = gcnrt.Graph(edges, len(x))
    assert vmap(lambda x: gcnrt.aggregate(graph, x))(x.expand(0, -1, -1)).shape == (0, len(x), WIDTH)
    assert vmap(lambda weight: gcnrt.aggregate(graph, x, weight))(weight.expand(0, -1)).shape == (0, len(x), WIDTH)


@pytest.mark.usefixtures("fresh_compiler")
@pytest.mark.parametrize("case", ["GCNConv", "max"])
def test_transforms_compile(device, case):
    (ours, theirs), (x, edges, weight) = models(case, device), batch(device)
    xs = torch.stack([x, x.cos()])

    def transformed(xs):
        slopes = vmap(grad(lambda x: ours(x, edges, weight).sin().sum()))(xs)
        return slopes, jvp(lambda x: ours(x, edges, weight), (xs[0],), (xs[1],))[1]

    slopes = stacked(outcome(theirs, each, edges, weight)[1][0] for each in xs)
    change = reverse.jvp(lambda x: theirs(x, edges, weight), xs[0], xs[1])[1]
    assert_close(torch.compile(transformed, backend="aot_eager", fullgraph=True)(xs), (slopes, change))
