"""`conv` as the compiler calls it on a sample."""

import pytest
import torch

import gcnrt
from gcnrt.ops import conv_operator  # noqa: F401 (it defines the operator)

NODES = 40


def operands(device, receivers):
    edges = torch.stack([torch.randint(NODES, (90,)), torch.randint(receivers, (90,)).sort().values])
    shapes = (NODES, 16), (5, 16), (5,), (5, 16)
    return edges.to(device), *[torch.randn(shape, dtype=torch.float64, device=device) for shape in shapes]


def dense(edges, x, weight, bias, root_weight, rows, reduce, activation):
    matrix = x.new_zeros(NODES, NODES).index_put((edges[1], edges[0]), x.new_ones(()), accumulate=True)
    matrix = matrix / matrix.sum(1, keepdim=True).clamp(min=1) if reduce == "mean" else matrix
    y = (matrix @ x @ weight.T + x @ root_weight.T + bias)[:rows]
    return y.relu() if activation == "relu" else y


def operator(*arguments):
    return torch.ops.gcnrt_compiler.conv(*arguments)[0]


def outcome(function, arguments, learned):
    arguments = [each.detach().requires_grad_() if at in learned else each for at, each in enumerate(arguments)]
    y = function(*arguments)
    return y, torch.autograd.grad(y.sin().sum(), [arguments[at] for at in learned])


@pytest.mark.parametrize("rows", [0, 3, 9, 25, NODES])
@pytest.mark.parametrize("receivers", [9, NODES])
@pytest.mark.parametrize(("reduce", "activation"), [("sum", "none"), ("mean", "relu")])
def test_the_first_rows_and_their_gradients_match_a_dense_product(device, rows, receivers, reduce, activation):
    arguments = *operands(device, receivers), rows, reduce, activation
    for learned in [[1, 2, 3, 4], [1], [2, 4], [3]] * 3:  # The later passes use a transposed CSR.
        torch.testing.assert_close(outcome(operator, arguments, learned), outcome(dense, arguments, learned))


def test_autocast_and_a_low_precision_around_it_change_nothing(device):
    edges, *tensors = operands(device, 9)
    arguments = edges, *[each.float() for each in tensors], 25, "mean", "none"
    expected = outcome(operator, arguments, [1, 2, 3, 4])
    with torch.autocast(device), gcnrt.options(precision="int8"):
        torch.testing.assert_close(outcome(operator, arguments, [1, 2, 3, 4]), expected)
