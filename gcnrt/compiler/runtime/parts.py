"""The GEMM of one part of a concatenation, as accurate as that of the whole."""

import torch
from torch import Tensor
from torch.nn.functional import linear, pad

# With fewer columns, MKL adds a weight's gradient one row at a time: ten times the error over 100,000 rows.
FEWEST_COLUMNS = 12


def linear_of_part(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    missing = FEWEST_COLUMNS - x.shape[-1]
    if missing > 0 and x.is_cpu and weight.requires_grad and torch.is_grad_enabled():
        x, weight = pad(x, (0, missing)), pad(weight, (0, missing))
    return linear(x, weight, bias)
