"""Copies what the primitives save for the backward pass, where code outside the graph could change it meanwhile.

As written, `x[row] * w` saves the gathered rows, so `x += ...` afterwards is harmless. A primitive saves x itself.
"""

from typing import Any

import torch
from torch import Tensor, fx

from gcnrt._dynamo import enter_autocast, exit_autocast
from gcnrt.compiler.aten.effects import OPAQUE, pure, storage_of
from gcnrt.compiler.aten.nodes import argument, first, insert, is_float, replace, shape_of, symbols_of, value_of
from gcnrt.compiler.aten.programs import SAVED
from gcnrt.compiler.aten.tracing import IS_PARAMETER
from gcnrt.modes import is_eager

_OPERATORS = torch.ops.gcnrt


@torch.library.custom_op("gcnrt_compiler::snapshot", mutates_args=())
def _snapshot(x: Tensor) -> Tensor:
    """A copy that Inductor does not optimise away."""
    return x.clone(memory_format=torch.contiguous_format)


_snapshot.register_fake(lambda x: x.new_empty(x.shape))
_snapshot.register_autograd(lambda ctx, grad: grad)


@pure
def snapshot(x: Tensor) -> Tensor:
    return x.clone(memory_format=torch.contiguous_format) if is_eager() else _snapshot(x)


def protect_saved(graph: fx.Graph, on_edges: bool) -> None:
    """Without `on_edges`, a write to what the code as written saves too is for autograd to refuse. Inductor cannot."""
    inputs = [each for each in graph.find_nodes(op="placeholder") if not each.meta.get(IS_PARAMETER)]
    exposed = {storage_of(each) for each in (*inputs, *graph.output_node().all_input_nodes)}
    copies: dict[fx.Node, fx.Node] = {}

    def copy_of(operand: fx.Node) -> fx.Node:
        if is_float(operand) and storage_of(operand) in exposed and operand not in copies:
            copies[operand] = insert(
                node, snapshot, operand, value=value_of(operand).new_empty(value_of(operand).shape)
            )
        return copies[operand] if storage_of(operand) in exposed and operand in copies else operand

    for node in list(graph.nodes) if torch.is_grad_enabled() else ():
        if node.meta.get(OPAQUE) and node.target not in (enter_autocast, exit_autocast):
            copies.clear()  # It may switch autograd, and a copy made under `no_grad` passes no gradient.
        elif node.target is snapshot:
            copies[first(node)] = node
        for at in _saved_by(node, on_edges):
            node.update_arg(at, fx.node.map_arg(node.args[at], copy_of))


def keep_clones(graph: fx.Graph) -> None:
    """A model clones a queue that is about to change. Inductor would drop the clone, and save the queue itself."""
    inputs = {storage_of(each) for each in graph.find_nodes(op="placeholder") if not each.meta.get(IS_PARAMETER)}
    for node in graph.find_nodes(op="call_function", target=torch.ops.aten.clone.default):
        is_constant = is_float(node) and not symbols_of(*shape_of(node)) and storage_of(first(node)) in inputs
        if is_constant and torch.is_grad_enabled() and value_of(node).is_contiguous():
            replace(node, snapshot, first(node))


def _saved_by(node: fx.Node, on_edges: bool) -> list[int]:
    """The positions of those arguments."""
    saved: Any = node.meta.get(SAVED, {})
    if node.target is _OPERATORS.edge_program.default:
        return [4]
    if node.target is _OPERATORS.edge_map.default and (on_edges or argument(node, "op") == "add_relu"):
        is_linear = argument(node, "op") in ("copy", "add", "sub") and argument(node, "reducer") in ("sum", "mean")
        return [] if is_linear else [3, 4]
    if node.target is _OPERATORS.aggregate.default and (on_edges or argument(node, "reducer") in ("max", "min")):
        return [3] if argument(node, "reducer") != "sum" or argument(node, "edge_weight") is not None else []
    return [at for at, needs_copy in saved.items() if on_edges or needs_copy]
