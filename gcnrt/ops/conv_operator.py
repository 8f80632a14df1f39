"""`conv` as one operator, for a compiled SAGE layer on a large sample. It learns as it runs which rows have an edge."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.choice import choose, options
from gcnrt.graph import Graph
from gcnrt.graph.graph import adopt
from gcnrt.graph.identity import IdentityCache
from gcnrt.ops.conv import Conv
from gcnrt.ops.epilogue import Epilogue
from gcnrt.ops.fused import Tensors
from gcnrt.ops.propagation import Propagation

_graphs: IdentityCache[Graph] = IdentityCache(C.Budget(variants=1, values=4))  # The layers share each one's parts.


@contextmanager
def _planned(edge_index: Tensor, inputs: Tensors, rows: int, reduce: str, activation: str) -> Iterator[Conv]:
    x, nodes = inputs[0], len(inputs[0])
    structure = C.find_structure(edge_index, nodes, nodes)
    graph = _graphs.get(edge_index, (), id(structure), lambda: adopt(structure, nodes, nodes))
    op = Conv(Propagation(graph, reduce, choose()), Epilogue(activation), of_projections=False, root_is_x=True)
    op.skip_empty_rows(rows)
    # The call was traced in float32, whatever blocks surround it or its backward pass now.
    with options(precision="auto"), torch.autocast(x.device.type, enabled=False):
        is_planned = op.plan(inputs, True, rows)
        assert is_planned
        yield op


@torch.library.custom_op("gcnrt_compiler::conv", mutates_args=())
def _conv(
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
    inputs = x, weight, bias, None, root_weight, None
    with _planned(edge_index, inputs, rows, reduce, activation) as op:
        y, (*_, sums, _) = op.forward(*inputs)
    room = x.new_empty(rows, x.shape[1])  # A traced shape cannot depend on how many rows have an edge.
    room[: len(sums)] = sums[:rows]
    return y, room


@torch.library.custom_op("gcnrt_compiler::conv_backward", mutates_args=())
def _gradients(
    grad_y: Tensor,
    wanted: list[bool],
    y: Tensor | None,
    room: Tensor,
    edge_index: Tensor,
    x: Tensor,
    weight: Tensor,
    root_weight: Tensor,
    reduce: str,
    activation: str,
) -> list[Tensor]:
    """Those that are wanted of x, the weight, the bias and the root's weight. `y` is a ReLU's result."""
    inputs = x, weight, None, None, root_weight, None
    with _planned(edge_index, inputs, len(grad_y), reduce, activation) as op:
        sums = room[: op.propagation.graph.num_targets]
        grads = op.backward(grad_y, (*inputs, sums, y), (*wanted[:3], False, wanted[3], False))
    return [grad.contiguous() for grad in grads if grad is not None]


@_conv.register_fake
def _fake(edge_index: Tensor, x: Tensor, weight: Tensor, bias: Any, root_weight: Tensor, rows: int, *_: Any) -> Any:
    return x.new_empty(rows, len(weight)), x.new_empty(rows, x.shape[1])


@_gradients.register_fake
def _fake_gradients(grad_y: Tensor, wanted: list[bool], *args: Any) -> list[Tensor]:
    x, weight, root_weight = args[3:6]
    shapes = x.shape, weight.shape, weight.shape[:1], root_weight.shape
    return [x.new_empty(shape) for shape, wants in zip(shapes, wanted, strict=True) if wants]


def _keep(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    edge_index, x, weight, _, root_weight, _, *ctx.options = inputs
    y, room = output
    ctx.mark_non_differentiable(room)
    # Without a ReLU, the script may write to the result before the backward pass.
    ctx.save_for_backward(y if ctx.options[-1] == "relu" else None, room, edge_index, x, weight, root_weight)


def _differentiate(ctx: Any, grad_y: Tensor, _: Any) -> tuple[Tensor | None, ...]:
    wanted = list(ctx.needs_input_grad[1:5])
    found = iter(_gradients(grad_y, wanted, *ctx.saved_tensors, *ctx.options))
    return None, *[next(found) if wants else None for wants in wanted], None, None, None


_conv.register_autograd(_differentiate, setup_context=_keep)
