"""What an ATen graph writes to, and so which of its operations may be moved or dropped."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
from torch import Tensor, fx

from gcnrt._compat import Operator, schema_of, storage_identity
from gcnrt.compiler.annotate.rules import NORMS
from gcnrt.compiler.aten.nodes import ORIGIN, argument, calls, first, is_plain, name_of, replace, value_of
from gcnrt.compiler.calls import pure_form

OPAQUE = "gcnrt_opaque"  # Among a node's `meta`, if it was not traced into: whether it may write to its operands.
# How the names begin of those whose pure forms autocast leaves alone, if their operands have one type.
_NEVER_CAST = ("scatter_", "index_", "relu_", "add_", "sub_", "mul_", "div_", "clamp_")
_Function = TypeVar("_Function", bound=Callable[..., Any])


def pure(function: _Function) -> _Function:
    """Marks a function of ours that a graph calls."""
    vars(function)["is_pure"] = True
    return function


def is_barrier(node: fx.Node) -> bool:
    """Whether it may switch autograd or autocast, or do anything else that nothing may move across."""
    return OPAQUE in node.meta


def is_random(node: fx.Node) -> bool:
    if not isinstance(node.target, Operator) or torch.Tag.nondeterministic_seeded not in node.target.tags:
        return False
    return False not in (argument(node, "train"), argument(node, "training"), argument(node, "p"))


def is_pure(node: fx.Node) -> bool:
    """Whether it does nothing but compute its result, whose size is known beforehand."""
    if node.op != "call_function" or is_barrier(node) or node.meta.get("unbacked_bindings"):
        return False
    if isinstance(node.target, Operator):
        return bool(schema_of(node.target).returns) and not is_random(node) and not any(written_by(node))
    is_arithmetic = isinstance(value_of(node), (torch.SymInt, torch.SymFloat, torch.SymBool))
    return is_arithmetic or node.target is operator.getitem or getattr(node.target, "is_pure", False)


def drop_unused(graph: fx.Graph) -> None:
    graph.eliminate_dead_code(lambda node: not is_pure(node))


def written_by(node: fx.Node) -> Iterator[fx.Node]:
    if node.meta.get(OPAQUE):
        yield from (each for each in node.all_input_nodes if is_plain(each) and value_of(each).is_floating_point())
    elif name_of(node) in NORMS and node.args[5]:
        yield from (each for each in node.args[3:5] if isinstance(each, fx.Node))
    elif isinstance(node.target, Operator) and schema_of(node.target).is_mutable:
        for parameter in schema_of(node.target).arguments:
            if parameter.alias_info is not None and parameter.alias_info.is_write:
                found: list[fx.Node] = []
                fx.node.map_arg(argument(node, parameter.name), found.append)
                yield from found


def storage_of(node: Any) -> int | None:
    value = value_of(node)
    is_dense = isinstance(value, Tensor) and value.layout == torch.strided
    return storage_identity(value.untyped_storage()) if is_dense else None


def viewed_by(node: Any) -> Iterator[fx.Node]:
    """Back to its base. Fake tensors may not tell: where Inductor has dropped a clone, its views keep its memory."""
    maker = first(node) if calls(node, operator.getitem) else node
    if name_of(maker) and (maker.target.is_view or name_of(maker) in ("_unsafe_view", "copy_")):
        yield from (first(maker), *viewed_by(first(maker)))


class Writes:
    """The memory that the graph changes in place. What lives there is neither read later nor computed otherwise."""

    def __init__(self, graph: fx.Graph) -> None:
        self._storages = {storage_of(each) for node in graph.nodes for each in written_by(node)} - {None}

    def reach(self, *nodes: Any) -> bool:
        return any(storage_of(node) in self._storages for node in nodes)

    def touch(self, node: fx.Node) -> bool:
        """Whether they reach its result or an operand."""
        return self.reach(node, *node.all_input_nodes)


def written_inputs(graph: fx.Graph) -> list[int]:
    """The positions of those that the graph changes in place."""
    writes = Writes(graph)
    return [at for at, each in enumerate(graph.find_nodes(op="placeholder")) if writes.reach(each)]


def purify(graph: fx.Graph) -> None:
    """Restates operations in place as pure ones, where nothing could tell the difference.

    The tracer gives later readers of the very tensor its new node. Its other views would keep the old value.
    """
    position = {node: at for at, node in enumerate(graph.nodes)}
    views: dict[int | None, list[fx.Node]] = defaultdict(list)  # Only those made since the last barrier.
    older: set[int | None] = {None}
    for node, at in list(position.items()):
        storage = storage_of(node)
        if node.op != "call_function" or is_barrier(node):
            older |= {storage, *(views if is_barrier(node) else ())}
        elif name_of(node).endswith("_") and storage not in older and (pure_operator := _pure_operator(node)):
            if all(position.get(user, at) <= at for view in views[storage] for user in view.users):
                node, views[storage] = replace(node, pure_operator, *node.args, **node.kwargs), []
                position[node] = at
        elif node.target is operator.getitem and is_barrier(first(node)):
            older.add(storage)
        views[storage].append(node)
    writes = Writes(graph)
    for node in list(graph.nodes):  # A rewritten operand may have other strides.
        if node.target is torch.ops.aten.view.default and not writes.touch(node):
            node.target = torch.ops.aten.reshape.default


def _pure_operator(node: fx.Node) -> Any:
    """None if its result would have another type or shape than what it overwrites."""
    if not is_plain(node) or [*written_by(node)] != [first(node)] or torch.Tag.inplace_view in node.target.tags:  # type: ignore[union-attr]
        return None
    if is_random(node) or name_of(node) in ("copy_", "set_", "resize_") or not value_of(node).is_floating_point():
        return None
    dtypes = {value_of(each).dtype for each in filter(is_plain, node.all_input_nodes)}
    has_one_type = {each for each in dtypes if each.is_floating_point} == {value_of(node).dtype}
    may_be_cast = node.meta[ORIGIN].has_autocast and not name_of(node).startswith(_NEVER_CAST)
    return pure_form(node.target) if has_one_type and not may_be_cast else None
