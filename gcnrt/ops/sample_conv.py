"""A SAGE layer on a large sample as one operator, which finds out when it runs how few rows have an edge."""

from typing import Any

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.choice import choose
from gcnrt.graph import Graph
from gcnrt.graph.graph import adopt
from gcnrt.graph.identity import IdentityCache
from gcnrt.ops.conv import Conv, conv
from gcnrt.ops.dense.rules import finished_linear
from gcnrt.ops.epilogue import Epilogue
from gcnrt.ops.propagation import Propagation

_graphs: IdentityCache[Graph] = IdentityCache(C.Budget(variants=1, values=4))  # The layers share each one's parts.


def _conv_on(edge_index: Tensor, nodes: int, reduce: str, activation: str, has_root: bool) -> Conv:
    structure = C.find_structure(edge_index, nodes, nodes)
    graph = _graphs.get(edge_index, (), id(structure), lambda: adopt(structure, nodes, nodes))
    op = Conv(Propagation(graph, reduce, choose()), Epilogue(activation), False, has_root)
    op.skip_empty_rows()
    return op


@torch.library.custom_op("gcnrt_compiler::sample_conv", mutates_args=())
def sample_conv(
    edge_index: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    root_weight: Tensor,
    rows: int,
    reduce: str,
    activation: str,
) -> tuple[Tensor, Tensor]:
    """The first `rows` of activation(reduce(A, x) @ weight.T + x @ root_weight.T + bias), and room for the sums."""
    used, sums = conv(_conv_on(edge_index, len(x), reduce, activation, True).propagation, x), x.new_empty(x.shape)
    sums[: len(used)] = used
    near = finished_linear(used[:rows], weight, None, None, "none")
    near = finished_linear(x[: len(near)], root_weight, bias, near, activation)
    if len(near) == rows:
        return near, sums
    y = finished_linear(x[:rows], root_weight, bias, None, activation)
    y[: len(near)] = near
    return y, sums


@torch.library.custom_op("gcnrt_compiler::sample_conv_backward", mutates_args=())
def _gradients(
    grad_y: Tensor,
    y: Tensor | None,
    sums: Tensor,
    edge_index: Tensor,
    x: Tensor,
    weight: Tensor,
    root_weight: Tensor,
    reduce: str,
    activation: str,
    wants_x: bool,
) -> list[Tensor]:
    """Those of the weight, the bias, the root's weight and, if it is wanted, x. `y` is a ReLU's result."""
    rows = len(grad_y)
    is_whole = rows == len(x)
    op = _conv_on(edge_index, len(x), reduce, activation if is_whole else "none", is_whole)
    sums = sums[: op.propagation.graph.num_targets]
    if is_whole:
        wanted = wants_x, True, True, False, True, False
        grad_x, *grads = _backward(op, grad_y, (x, weight, None, None, root_weight, None), sums, y, wanted)
        return [each.contiguous() for each in (grads[0], grads[1], grads[3], grad_x) if each is not None]
    grad_y = grad_y if y is None else grad_y.masked_fill(y <= 0, 0)
    op.rows, near = None, torch.nn.functional.pad(grad_y, (0, 0, 0, len(sums) - rows))
    grad_x, grad_weight, *_ = _backward(op, near, (x, weight, *[None] * 4), sums, y, (wants_x, True, *[False] * 4))
    if wants_x:
        grad_x[:rows].addmm_(grad_y, root_weight)
    return [grad_weight.contiguous(), grad_y.sum(0), grad_y.t() @ x[:rows], *[grad_x] * wants_x]


def _backward(op: Conv, grad_y: Tensor, inputs: Any, sums: Tensor, y: Any, wanted: Any) -> Any:
    is_planned = op.plan(inputs, True)
    assert is_planned
    return op.backward(grad_y, (*inputs, sums, op.epilogue.saved(y, None)), wanted)


@sample_conv.register_fake
def _fake(edge_index: Tensor, x: Tensor, weight: Tensor, bias: Any, root_weight: Tensor, rows: int, *_: Any) -> Any:
    return x.new_empty(rows, len(weight)), x.new_empty(x.shape)


@_gradients.register_fake
def _fake_gradients(*args: Any) -> list[Tensor]:
    x, weight, root_weight, *_, wants_x = args[4:]
    return [x.new_empty(shape) for shape in (weight.shape, len(weight), root_weight.shape, *[x.shape] * wants_x)]


def _keep(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    edge_index, x, weight, _, root_weight, _, *ctx.options = inputs
    y, sums = output
    ctx.mark_non_differentiable(sums)
    # Without a ReLU, the script may write to the result before the backward pass.
    ctx.save_for_backward(y if ctx.options[-1] == "relu" else None, sums, edge_index, x, weight, root_weight)


def _differentiate(ctx: Any, grad_y: Tensor, _: Any) -> tuple[Tensor | None, ...]:
    wanted = ctx.needs_input_grad
    grad_weight, grad_bias, grad_root, *grad_x = _gradients(grad_y, *ctx.saved_tensors, *ctx.options, wanted[1])
    return None, next(iter(grad_x), None), grad_weight, grad_bias if wanted[3] else None, grad_root, None, None, None


sample_conv.register_autograd(_differentiate, setup_context=_keep)
