"""MaxK in plain torch, and the way to run every form of its kernels."""

import torch

from gcnrt._native import C
from gcnrt.choice import Choice


def largest_columns(x, k):
    """A stable sort puts NaN first and ties in the order of their columns."""
    return x.detach().cpu().double().sort(descending=True, stable=True).indices[..., :k].sort().values


def keep_largest(x, k):
    return x * torch.zeros_like(x).scatter(-1, largest_columns(x, k).to(x.device), 1)


def scattered(values, columns, width):
    return values.new_zeros(*values.shape[:-1], width).scatter(-1, columns.long(), values)


def random_columns(rows, k, width):
    """Distinct in each row, and in no order."""
    return torch.rand(rows, width).argsort()[:, :k]


def every_form(native, width, k, dtype, backward, group_size=0):
    """(choice, settings) of each kernel, in each order of visits and with each kind of atomic addition."""
    choices = [Choice(kernel, group_size) for kernel in ("sag", "spmm")]
    choices += [Choice("sag_push", group_size, portable=portable) for portable in (False, True) if backward]
    for choice in choices:
        for candidate in C.maxk_problem(native, width, k, dtype, backward, C.Choice(*choice)).rank():
            yield C.Choice(*choice), candidate.settings
