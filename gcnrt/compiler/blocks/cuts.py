"""Where a graph may be cut into parts that run one after another, and what each cut costs."""

import itertools
import math

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from gcnrt import _dynamo
from gcnrt.compiler.aten.effects import Writes, is_barrier, is_pure, storage_of
from gcnrt.compiler.aten.nodes import first, hint_of, is_plain, size_of, symbols_of, value_of

LEAST_BLOCK = 24  # Operations. A part costs the host a call, and the compiler about two seconds.
_NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool)
_SWITCHES = (_dynamo.enter_autocast, _dynamo.exit_autocast, _dynamo.set_grad_enabled)


def can_be_cut(graph: fx.Graph) -> bool:
    """Parts share no memory, and a gradient that the graph takes itself cannot pass from one to another."""
    inputs, writes = graph.find_nodes(op="placeholder"), Writes(graph)
    if not all(is_plain(each) or isinstance(value_of(each), (int, torch.SymInt)) for each in inputs):
        return False
    barriers = [node.target for node in operations_of(graph) if is_barrier(node)]
    if not all(each in _SWITCHES or _dynamo.is_higher_order(each) for each in barriers):
        return False
    if any(torch.Tag.inplace_view in getattr(node.target, "tags", ()) for node in graph.nodes):
        return False
    results = [each for each in first(graph.output_node()) if isinstance(value_of(each), torch.Tensor)]
    storages = [*map(storage_of, [*filter(is_plain, inputs), *results])]
    if any(storages.count(storage_of(each)) > 1 for each in (*results, *filter(writes.reach, inputs))):
        return False
    return all(map(is_plain, results)) and symbols_of(*filter(is_number, graph.nodes)) <= {
        *map(size_of, symbol_inputs(graph))
    }


def symbol_inputs(graph: fx.Graph) -> list[fx.Node]:
    """One for each symbol."""
    given = (node for node in graph.find_nodes(op="placeholder") if isinstance(value_of(node), torch.SymInt))
    return [*{size_of(node): node for node in given if getattr(size_of(node), "is_Symbol", False)}.values()]


def is_number(node: fx.Node) -> bool:
    """Whether it follows from the inputs' sizes, so that any part can have it."""
    is_symbolic = isinstance(node, fx.Node) and isinstance(value := value_of(node), _NUMBERS)
    return is_symbolic and is_pure(node) and not free_unbacked_symbols(value)


def operations_of(graph: fx.Graph) -> list[fx.Node]:
    """The nodes that belong to one part each."""
    return [node for node in graph.nodes if node.op.startswith("call") and not is_number(node)]


def in_callers_modes(nodes: list[fx.Node]) -> list[bool]:
    """For each, whether the graph has left autocast and autograd as it found them."""
    depth, is_enabled, found = 0, torch.is_grad_enabled(), []
    for node in nodes:
        found.append(depth == 0 and is_enabled == torch.is_grad_enabled())
        depth += (node.target is _dynamo.enter_autocast) - (node.target is _dynamo.exit_autocast)
        is_enabled = first(node) if node.target is _dynamo.set_grad_enabled else is_enabled
    return found


def costs_of_cuts(operations: list[fx.Node]) -> list[float]:
    """The bytes that cross a cut before each, or infinity. Sizes that come from data must stay in the last part."""
    places, writes = {node: at for at, node in enumerate(operations)}, Writes(operations[0].graph)
    end = next((at for at, node in enumerate(operations) if node.meta.get("unbacked_bindings")), len(operations))
    crossing, blocking = [0] * (len(operations) + 2), [0] * (len(operations) + 2)
    for at, node in enumerate(operations[:end]):
        last = max((places.get(user, len(operations)) for user in node.users if not is_number(user)), default=at)
        may_cross = is_plain(node) and not writes.reach(node)
        changes, size = (crossing, _bytes_of(node)) if may_cross else (blocking, 1)
        changes[at + 1] += size
        changes[last + 1] -= size
    facts = zip(
        itertools.accumulate(crossing), itertools.accumulate(blocking), in_callers_modes(operations), strict=False
    )
    return [
        size if is_free and not blocked and at <= end else math.inf for at, (size, blocked, is_free) in enumerate(facts)
    ]


def _bytes_of(node: fx.Node) -> int:
    return value_of(node).element_size() * math.prod(hint_of(size) or 0 for size in value_of(node).shape)
