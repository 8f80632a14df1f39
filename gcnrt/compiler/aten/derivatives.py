"""Where gradients may flow in an ATen graph."""

import operator
from typing import Any

import torch
from torch import fx

from gcnrt._dynamo import CHECKPOINT, data_of, set_grad_enabled
from gcnrt.compiler.aten.effects import is_barrier, storage_of, written_by
from gcnrt.compiler.aten.nodes import ORIGIN, calls, first, is_float, name_of, value_of
from gcnrt.compiler.aten.tracing import REQUIRES_GRAD

_LIKE_ANOTHER = ("expand_as", "reshape_as", "to", "type_as", "view_as")  # They read only its shape or its type.


def _passes_gradient(node: fx.Node) -> bool:
    name, value = name_of(node), value_of(node)
    is_discrete = isinstance(value, torch.SymInt) or (
        torch.is_tensor(value) and not (value.is_floating_point() or value.is_complex())
    )
    is_detached = name in ("detach", "detach_") or node.target is data_of
    return not (is_discrete or is_detached or name.startswith("new_") or name.endswith("_like"))


def reached_from(result: Any) -> set[fx.Node]:
    """The nodes that its gradient can reach. It may pass through whatever writes to a node's memory."""
    if not isinstance(result, fx.Node):
        return set()
    seen, pending = set[fx.Node](), [result]
    writers: dict[int | None, list[fx.Node]] = {}
    unrecorded, is_enabled = set[fx.Node](), True
    for node in result.graph.nodes:
        is_enabled = first(node) if node.target is set_grad_enabled else is_enabled
        if not (is_enabled or is_barrier(node) or node.target is operator.getitem):
            unrecorded.add(node)
        for written in written_by(node):
            writers.setdefault(storage_of(written), []).append(node)
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += _differentiated_by(node, unrecorded)
            if is_float(node) or _passes_gradient(node):  # Zeros that are filled in later pass one too.
                pending += [each for each in writers.get(storage_of(node), ()) if each > node]
    return {*filter(_passes_gradient, seen)}


def _differentiated_by(node: fx.Node, unrecorded: set[fx.Node]) -> list[fx.Node]:
    """Under `no_grad`, a cast or a write that returns its very operand still has that operand's gradient."""
    if not _passes_gradient(node):
        return []
    if calls(node, operator.getitem) and first(node) not in unrecorded:
        return _behind_result(*node.args) or node.all_input_nodes
    operands = [first(node)] if name_of(node) in _LIKE_ANOTHER else node.all_input_nodes
    return [each for each in operands if node not in unrecorded or storage_of(each) == storage_of(node)]


def _behind_result(maker: Any, at: Any) -> list[fx.Node]:
    """The operands that one of an operation's results depends on. It is empty where that is not known."""
    name = name_of(maker)
    if name in ("broadcast_tensors", "meshgrid") or name.startswith("_foreach_"):
        operands = (each[at] if isinstance(each, (list, tuple)) else each for each in maker.args)
        return [each for each in (*operands, *maker.kwargs.values()) if isinstance(each, fx.Node)]
    inner = getattr(maker.graph.owning_module, first(maker).target, None) if calls(maker, CHECKPOINT) else None
    if inner is None or ORIGIN not in (output := inner.graph.output_node()).meta:  # Its writes were not traced.
        return []
    found = reached_from(first(output)[at])
    inputs = inner.graph.find_nodes(op="placeholder")
    return [given for given, each in zip(maker.args[1:], inputs, strict=True) if each in found]


def takes_gradient(graph: fx.Graph) -> bool:
    """If so, its operators may need a second derivative."""
    return any(node.target is torch.autograd.grad for node in graph.nodes)


def needing_gradients(graph: fx.Graph) -> set[fx.Node]:
    """Those that depend on an input which requires one."""
    found: set[fx.Node] = set()
    for node in graph.nodes:
        if (
            node.meta.get(REQUIRES_GRAD)
            or is_barrier(node)
            or (_passes_gradient(node) and found & {*node.all_input_nodes})
        ):
            found.add(node)
    return found
