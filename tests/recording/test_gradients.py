import warnings

import pytest
import torch
from recording.twins import Twins, assert_close

import gcnrt
from gcnrt.recording.gradients import renew_accumulators


def test_a_renewed_parameter_has_a_new_node_and_old_losses_still_reach_it():
    parameter = torch.nn.Parameter(torch.ones(3))
    address, old = parameter.data_ptr(), parameter.square().sum()
    node = torch.autograd.graph.get_gradient_edge(parameter).node
    renew_accumulators([parameter])
    assert torch.autograd.graph.get_gradient_edge(parameter).node is not node
    (old + parameter.sum()).backward()
    assert (parameter.data_ptr(), parameter.grad.tolist()) == (address, [3, 3, 3])


@pytest.mark.parametrize("calls", [1, 2])
def test_a_loss_that_the_step_keeps_lends_later_code_no_accumulator(device, calls):
    """An accumulator belongs to the stream that made it, and torch warns if a plain backward pass meets ours."""
    weight, losses = torch.ones(3, device=device, requires_grad=True), []

    @gcnrt.capture
    def step():
        weight.grad = None
        losses.append(weight.sum())
        losses[-1].backward()

    with warnings.catch_warnings(action="ignore"):
        for _ in range(calls):
            step()
    assert weight.sum().grad_fn.next_functions[0][0] is not losses[-1].grad_fn.next_functions[0][0]


def returns_its_fakes(script):
    critic = torch.ones(3, device=script.x.device, requires_grad=True)

    def step():
        fakes = script.model(script.x, script.edge_index)
        (fakes.detach() @ critic).mean().backward()
        return fakes

    return step


def returns_forces(script):
    def step():
        x = script.x.clone().requires_grad_()
        return torch.autograd.grad(script.model(x, script.edge_index).sum(), x, create_graph=True)[0]

    return step


@pytest.mark.parametrize("make_step", [returns_its_fakes, returns_forces])
def test_a_result_that_no_backward_pass_of_the_step_covers_keeps_its_gradient(device, make_step):
    twins = Twins(device, make_step)
    with pytest.warns(gcnrt.recording.CaptureWarning, match="gradient is computed outside"):
        for _ in range(4):
            for script, step in (twins.plain, twins.reference), (twins.ours, twins.captured):
                script.descend(step().square().mean() / 100 + script.loss())
    assert_close(twins.ours.model.state_dict(), twins.plain.model.state_dict())


def test_a_penalty_on_gradients_and_a_metric_of_the_weights_are_replayed(device):
    def make_step(script):
        def step():
            x = script.x.clone().requires_grad_()
            (slope,) = torch.autograd.grad((x @ script.model.first.lin.weight.T).tanh().sum(), x, create_graph=True)
            half, _ = script.model.first.bias.chunk(2)
            return script.descend(script.loss() + slope.square().mean() / 100), script.model.last.bias.norm(), half

        return step

    twins = Twins(device, make_step)
    for _ in range(5):
        assert_close(twins.captured()[:2], twins.reference()[:2])
    assert twins.captured.replays == 3
