"""Batch normalisation's statistics over all edges, from those of each target's."""

import torch
from torch import Tensor, fx

from gcnrt.modes import is_eager


def joined_moments(degrees: Tensor, centres: Tensor, deviations: Tensor) -> Tensor:
    """The mean, the variance and the unbiased variance, end to end. `deviations` are sums of squares."""
    count = degrees.sum()
    mean = (degrees * centres).sum(0) / count
    squares = (deviations + degrees * (centres - mean).square()).sum(0)
    return torch.cat([mean, squares / count, squares / (count - 1)])


@fx.has_side_effect  # Dead code in a checkpoint's graph is found by torch's rules.
def update_running(running_mean: Tensor, running_var: Tensor, mean: Tensor, variance: Tensor, momentum: float) -> None:
    """As in `batch_norm`, autograd does not see the write."""
    for running, value in ((running_mean, mean), (running_var, variance)):
        (running.data if is_eager() else running.detach()).lerp_(value.detach().to(running.dtype), momentum)
