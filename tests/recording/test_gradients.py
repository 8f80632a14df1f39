import torch

from gcnrt.recording.gradients import renew_accumulators


def test_a_renewed_parameter_has_a_new_node_and_old_losses_still_reach_it():
    parameter = torch.nn.Parameter(torch.ones(3))
    address, old = parameter.data_ptr(), parameter.square().sum()
    node = torch.autograd.graph.get_gradient_edge(parameter).node
    renew_accumulators([parameter])
    assert torch.autograd.graph.get_gradient_edge(parameter).node is not node
    (old + parameter.sum()).backward()
    assert (parameter.data_ptr(), parameter.grad.tolist()) == (address, [3, 3, 3])
