"""Checkpointing, inference mode, deterministic mode and dispatch modes."""

import functools

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.utils.checkpoint import CheckpointPolicy, checkpoint, create_selective_checkpoint_contexts
from torch.utils.flop_counter import FlopCounterMode
from torch_features.cases import CASES, FEW_CASES, assert_close, batch, models, outcome

import gcnrt


def backward_of(model, run, x, edges, weight):
    x, weight = x.clone().requires_grad_(), weight.clone().requires_grad_()
    run(x, edges, weight).sin().sum().backward()
    return x.grad, weight.grad, [parameter.grad for parameter in model.parameters()]


def keeping_aggregations():
    def policy(context, operator, *args, **kwargs):
        return CheckpointPolicy.MUST_SAVE if operator.namespace == "gcnrt" else CheckpointPolicy.PREFER_RECOMPUTE

    return create_selective_checkpoint_contexts(policy)


@pytest.mark.parametrize(
    "options",
    [{"use_reentrant": True}, {"use_reentrant": False}, {"use_reentrant": False, "context_fn": keeping_aggregations}],
    ids=["reentrant", "plain", "selective"],
)
@pytest.mark.parametrize("case", CASES)
def test_checkpointing_gives_the_same_gradients(device, case, options):
    (ours, theirs), inputs = models(case, device), batch(device)
    run = functools.partial(checkpoint, ours, **options)
    assert_close(backward_of(ours, run, *inputs), backward_of(theirs, theirs, *inputs))


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad])
@pytest.mark.parametrize("case", CASES)
def test_what_an_evaluation_caches_serves_a_later_backward(device, case, mode):
    (ours, theirs), inputs = models(case, device), batch(device)
    with mode():
        assert_close(ours(*inputs), theirs(*inputs))
    for learn_weight in (False, True):
        assert_close(outcome(ours, *inputs, learn_weight), outcome(theirs, *inputs, learn_weight))


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad])
def test_learned_weights_get_gradients_after_an_evaluation(device, mode):
    (ours, theirs), (x, edges, weight) = models("GCNConv weighted", device), batch(device)
    graph = gcnrt.Graph(edges, len(x), weight.requires_grad_())
    for given in ((graph,), (edges, weight)):
        with mode():
            ours(x, *given)
            weight.mul_(weight)
        results = ours(x, *given), theirs(x, edges, weight)
        assert_close(*((each, torch.autograd.grad(each.sum(), weight)) for each in results))


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_a_graph_made_in_inference_mode_serves_a_later_backward(device, reduce):
    (ours, theirs), (x, edges, weight) = models(reduce, device), batch(device)
    with torch.inference_mode():
        graph = gcnrt.Graph(edges.clone(), len(x), weight.clone()).gcn_norm()
        ours(x, graph)
    expected = outcome(theirs, x, *graph.edges())
    assert_close(outcome(ours, x, graph, None), expected)


@pytest.mark.parametrize("case", FEW_CASES)
def test_inference_tensors_changed_in_place_are_never_stale(device, case):
    ours, theirs = models(case, device)
    with torch.inference_mode():
        x, edges, weight = batch(device)
        for changed in (1, 2, 1):
            assert_close(ours(x, edges, weight), theirs(x, edges, weight))
            (x, edges, weight)[changed].copy_(batch(device)[changed])


@pytest.fixture
def deterministic(monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.usefixtures("deterministic")
@pytest.mark.parametrize("case", CASES)
def test_deterministic_mode_gives_the_same_bits_on_fresh_and_reused_graphs(device, case):
    ours, _ = models(case, device)
    x, weight = batch(device, 1000)[0], torch.rand(20_000, device=device)
    edges = torch.stack([torch.randint(10, 1000, (20_000,)), torch.randint(10, (20_000,))]).to(device)
    first = outcome(ours, x, edges, weight, learn_weight=True)
    for given in (edges, edges, edges, edges.clone()):
        torch.testing.assert_close(outcome(ours, x, given, weight, learn_weight=True), first, rtol=0, atol=0)


@pytest.mark.parametrize("case", FEW_CASES)
def test_a_dispatch_mode_changes_no_value(device, case):
    (ours, theirs), inputs = models(case, device), batch(device)
    with FlopCounterMode(display=False):
        actual = backward_of(ours, ours, *inputs)
    assert_close(actual, backward_of(theirs, theirs, *inputs))


@pytest.mark.parametrize("case", FEW_CASES)
def test_fake_tensors_give_shapes_and_leave_nothing_behind(device, case):
    (ours, theirs), (x, edges, weight) = models(case, device), batch(device)
    expected = theirs(x, edges, weight)
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        assert ours(mode.from_tensor(x), edges, weight).shape == expected.shape
    assert_close(ours(x, edges, weight), expected)
