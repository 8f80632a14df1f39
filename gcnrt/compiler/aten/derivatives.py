"""Where gradients may flow in an ATen graph."""

from collections.abc import Iterable

import torch
from torch import fx

from gcnrt.compiler.aten.effects import is_barrier, storage_of, written_by
from gcnrt.compiler.aten.nodes import name_of, value_of
from gcnrt.compiler.aten.tracing import REQUIRES_GRAD


def _passes_gradient(node: fx.Node) -> bool:
    name, value = name_of(node), value_of(node)
    is_discrete = isinstance(value, torch.SymInt) or (
        torch.is_tensor(value) and not (value.is_floating_point() or value.is_complex())
    )
    return not (is_discrete or name == "detach" or name.startswith("new_") or name.endswith("_like"))


def reached_from(results: Iterable[fx.Node]) -> set[fx.Node]:
    """The nodes that a gradient of these can reach. It may pass through whatever writes to a node's memory."""
    found, pending = set[fx.Node](), list(results)
    writers: dict[int | None, list[fx.Node]] = {}
    for node in pending[0].graph.nodes if pending else ():
        for written in written_by(node):
            writers.setdefault(storage_of(written), []).append(node)
    while pending:
        if (node := pending.pop()) not in found and _passes_gradient(node):
            found.add(node)
            pending += [*node.all_input_nodes, *writers.get(storage_of(node), ())]
    return found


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
