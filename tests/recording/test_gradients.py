import warnings

import pytest
import torch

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
