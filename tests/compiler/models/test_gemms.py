"""What becomes of GEMMs once their gradients are taken."""

import pytest
import torch
from compiler.models.comparing import WIDTH, Function, assert_agree, outcome, pair_of


def operators_of(model, *args):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as trace:
        outcome(model, *args)
    return [event.name for event in trace.events()]


def rows(device, *shape):
    return torch.randn(*shape, WIDTH, dtype=torch.float64, device=device)


@pytest.mark.parametrize(
    ("body", "fused"),
    [
        (lambda self, x: self.last(self.linear(x).relu()), 1),
        (lambda self, x: self.last((x + self.linear(x)).relu()), 1),
        (lambda self, x: self.last(self.linear(x).relu() + x), 0),
        (lambda self, x: self.last(torch.add(x, self.linear(x), alpha=2)), 0),
        (lambda self, x: self.last(self.linear(x) + x[:1]), 0),
        (lambda self, x: self.last((y := self.linear(x)) + y), 0),
        (lambda self, x: self.last((y := self.linear(x)).relu()) * y[..., :2], 0),
    ],
    ids=["relu", "residual", "residual last", "scaled", "broadcast", "twice", "used again"],
)
@pytest.mark.parametrize("shape", [(9,), (4, 5)], ids=["matrix", "batch"])
def test_a_residual_and_a_relu_join_their_gemm(device, body, fused, shape):
    ours, theirs = pair_of(Function(body, last=torch.nn.Linear(WIDTH, 2)), device)
    assert_agree(ours, theirs, x := rows(device, *shape))
    assert operators_of(ours, x).count("gcnrt::finished_linear") == fused
    assert_agree(ours, theirs, rows(device, shape[0] + 2, *shape[1:]))


def towers(self, x):
    hidden = [tower(x[:, at]).relu() for at, tower in enumerate(self.towers)]
    return self.last(self.wide(torch.cat(hidden, 1)).relu()), torch.stack(hidden)


def test_gemms_of_results_that_the_loss_leaves_out_get_no_gradient(device):
    model = Function(lambda self, x: (self.linear(x).sin(), self.other(x).cos()), other=torch.nn.Linear(WIDTH, WIDTH))
    ours, _ = pair_of(model, device)
    ours(rows(device, 9))[0].sum().backward()
    assert ours.linear.weight.grad is not None and ours.other.weight.grad is None


def test_the_gradients_of_stacked_weights_are_one_gemm_and_stay_apart(device, real_inductor):
    parts = torch.nn.ModuleList(torch.nn.Linear(WIDTH, WIDTH) for _ in range(3))
    ours, theirs = pair_of(Function(towers, towers=parts, last=torch.nn.Linear(WIDTH, 2)), device)
    assert_agree(ours, theirs, x := rows(device, 1100, 3))
    found = operators_of(ours, x)
    assert (found.count("aten::bmm"), found.count("gcnrt::finished_linear") > 0) == (1, True)
    x[0, 1] = torch.inf
    gradients = [torch.autograd.grad(each(x)[1][0].sum(), each.towers[0].weight) for each in (ours, theirs)]
    torch.testing.assert_close(*gradients)
