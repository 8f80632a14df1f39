"""One rule: a backward pass reads no memory that the script may change, unless the code as written reads it too.

As written, `x[row] * w` saves the gathered rows, so `x += ...` afterwards is harmless. A primitive saves x itself, and
Inductor may compute from any input again. So such inputs and results are marked, and what is saved of them is copied.
"""

from typing import Any

import torch
from torch import Tensor, fx

from gcnrt._compat import tree_leaves
from gcnrt._dynamo import MAY_CHANGE, enter_autocast, exit_autocast, saved_for, saved_positions
from gcnrt.compiler.aten.effects import OPAQUE, Writes, pure, storage_of, viewed_by, written_by
from gcnrt.compiler.aten.nodes import calls, first, insert, is_float, is_ours, value_of
from gcnrt.compiler.aten.programs import SAVED

aten = torch.ops.aten
_HELD = "gcnrt_held"  # Like MAY_CHANGE, for what one of gcnrt's operators saves.
_AS_IN_TORCH = ("_gcnrt_linear_", "_gcnrt_pool_")  # In the names of autograd's nodes that save what torch's would.


@torch.library.custom_op("gcnrt_compiler::snapshot", mutates_args=())
def _snapshot(x: Tensor) -> Tensor:
    """A copy that Inductor does not optimise away."""
    return x.clone(memory_format=torch.contiguous_format)


_snapshot.register_fake(lambda x: x.new_empty(x.shape))


def mark_changing(traced: fx.Graph, graph: fx.Graph) -> None:
    """`traced` is Dynamo's, whose fake tensors autograd has followed. `graph` has the same inputs and results.

    A parameter that is being learned is taken to stay as it is until its gradient is known.
    """
    inputs, results = (
        [each.meta.get("example_value") if isinstance(each, fx.Node) else None for each in nodes]
        for nodes in (traced.find_nodes(op="placeholder"), first(traced.output_node()))
    )
    saved = [*saved_for(results)]
    by_operators = {storage_of(x) for name, x in saved if _is_operator(name)}
    fixed = {storage_of(x) for name, x in saved if not (_is_operator(name) and _are_rows(x))} | {None}
    fixed |= {storage_of(x) for x in inputs if isinstance(x, torch.nn.Parameter) and x.requires_grad}
    writes = Writes(graph)
    for node, x in zip(graph.find_nodes(op="placeholder"), inputs, strict=True):
        node.meta[MAY_CHANGE] = storage_of(x) not in fixed or (writes.reach(node) and not x.requires_grad)  # type: ignore[union-attr]
        node.meta[_HELD] = storage_of(x) in by_operators
    graph.output_node().meta[MAY_CHANGE] = [at for at, y in enumerate(results) if storage_of(y) not in fixed]
    graph.output_node().meta[_HELD] = [at for at, y in enumerate(results) if storage_of(y) in by_operators]


def _is_operator(name: str) -> bool:
    return ("_gcnrt_" in name or name.startswith("gcnrt.")) and not any(each in name for each in _AS_IN_TORCH)


def _are_rows(x: Tensor) -> bool:
    """One of gcnrt's layers saves indices and weights as PyG's does, but may save rows that PyG would gather first."""
    return x.is_floating_point() and x.dim() > 1


def _marked(graph: fx.Graph, mark: str = MAY_CHANGE) -> list[fx.Node]:
    output = graph.output_node()
    inputs = [each for each in graph.find_nodes(op="placeholder") if each.meta.get(mark)]
    return [*inputs, *(first(output)[at] for at in output.meta.get(mark, ()))]


def copy_saved_results(graph: fx.Graph) -> None:
    """For Inductor's forward pass, which returns what it saves. It may itself update an input, even a parameter."""
    updates = [node for node in graph.nodes if any(each.op == "placeholder" for each in written_by(node))]
    changing = {*map(_base_of, [*_marked(graph), *(each for node in updates for each in written_by(node))])}
    new_values = {_base_of(node.args[1]) for node in updates if calls(node, aten.copy_.default)}
    output, start = graph.output_node(), next(node for node in graph.nodes if node.op != "placeholder")
    results = [*first(output)]
    for at in (at for at in saved_positions(graph) if storage_of(results[at]) is not None):
        node = results[at]
        if _base_of(node) in changing:
            results[at] = insert(start if node.op == "placeholder" else node.next, aten.clone.default, node)
        elif _base_of(node) in new_values:  # Inductor may compute it in the input's own memory.
            results[at] = insert(node.next, torch.ops.gcnrt_compiler.snapshot.default, node)
    output.update_arg(0, tuple(results))


def _base_of(node: Any) -> Any:
    return [node, *viewed_by(node)][-1]


@pure
def _copy(x: Tensor) -> Tensor:
    return x.clone(memory_format=torch.contiguous_format)


def copy_saved_operands(graph: fx.Graph) -> None:
    """For a graph that runs as it is, in which only the primitives save other tensors than the code as written."""
    changing, copies = {*map(storage_of, _marked(graph))}, dict[fx.Node, fx.Node]()
    held = {*map(storage_of, _marked(graph, _HELD))} - {None}

    def copy_of(operand: fx.Node) -> fx.Node:
        if is_float(operand) and storage_of(operand) in changing and operand not in copies:
            copies[operand] = insert(node, _copy, operand, value=value_of(operand).new_empty(value_of(operand).shape))
        return copies.get(operand, operand)

    for node in list(graph.nodes) if torch.is_grad_enabled() else ():
        if node.meta.get(OPAQUE) and node.target not in (enter_autocast, exit_autocast):
            copies.clear()  # It may switch autograd, and a copy made under `no_grad` passes no gradient.
        for at in _saved_by(node, held):
            node.update_arg(at, fx.node.map_arg(node.args[at], copy_of))


def _saved_by(node: fx.Node, held: set[int | None]) -> list[int]:
    """The positions of those arguments."""
    if is_ours(node):
        return [at for at, each in enumerate(node.args) if not held.isdisjoint(map(storage_of, tree_leaves(each)))]
    return [at for at, is_new in node.meta.get(SAVED, {}).items() if is_new]
