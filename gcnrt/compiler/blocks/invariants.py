"""Takes out of the blocks what each would compute alike, such as degrees. Compiled apart, they could not share it."""

import operator
from collections.abc import Hashable

from torch import fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from gcnrt._compat import Operator
from gcnrt._dynamo import ASSERT_SCALAR, set_grad_enabled
from gcnrt.compiler.aten.effects import Writes, drop_unused, is_barrier, is_pure, storage_of, written_by
from gcnrt.compiler.aten.nodes import expression_of, first, is_plain, name_of, value_of
from gcnrt.compiler.blocks.cuts import LEAST_BLOCK, in_callers_modes, is_number
from gcnrt.compiler.blocks.parts import layout_of, spelling_of


def hoist_invariants(graph: fx.Graph) -> None:
    """Each stays once, right after its operands. So does each member of a tuple, since no tuple can cross a cut."""
    _drop_identities(graph)
    nodes, writes = list(graph.nodes), Writes(graph)
    is_free = dict(zip(nodes, in_callers_modes(nodes), strict=True))
    hidden = {storage_of(each) for node in filter(is_barrier, nodes) for each in node.all_input_nodes} - {None}

    def is_movable(node: fx.Node) -> bool:
        """A checkpoint may write to its operands, as to a norm's statistics."""
        is_unwritten = not writes.touch(node) and hidden.isdisjoint(map(storage_of, node.all_input_nodes))
        return is_free[node] and is_pure(node) and is_unwritten and not _is_counted(node)

    movable = {node: at for at, node in enumerate(nodes) if is_movable(node)}
    results = {*map(storage_of, graph.output_node().all_input_nodes)}
    firsts: dict[Hashable, fx.Node] = {}
    originals: dict[fx.Node, fx.Node] = {}
    early = {node for node in nodes if node.target is ASSERT_SCALAR and is_number(first(node))}

    def name(operand: fx.Node) -> str:
        return str(expression_of(operand)) if is_number(operand) else originals.get(operand, operand).name

    for node, at in movable.items():
        original = originals[node] = firsts.setdefault(spelling_of(node, name), node)
        if at - movable[original] >= LEAST_BLOCK and _is_worth_keeping(node) and storage_of(node) not in results:
            node.replace_all_uses_with(original)
            early.add(original)
    for node in reversed(movable):
        if not early.isdisjoint(node.users):
            early.add(node)
    _move_up(nodes, early | {node for node in nodes if node.target is operator.getitem}, is_free)
    drop_unused(graph)


def _drop_identities(graph: fx.Graph) -> None:
    """A node that is its operand under another name would hide that every block reads the same tensor."""
    has_gradient = True  # A view that is taken under `no_grad` passes none.
    for node in graph.nodes:
        has_gradient = first(node) if node.target is set_grad_enabled else has_gradient
        is_operation = name_of(node) and is_plain(node) and node.args and not _is_counted(node)
        if is_operation and is_plain(first(node)) and layout_of(node) == layout_of(first(node)):
            is_cast = name_of(node) == "to" and storage_of(node) == storage_of(first(node))
            is_update = first(node).op == "placeholder" and [*written_by(node)] == [first(node)]
            if is_cast or is_update or (name_of(node) == "reshape" and has_gradient):
                node.replace_all_uses_with(first(node))
    drop_unused(graph)


def _is_counted(node: fx.Node) -> bool:
    """Whether a size is read from its values, or its own was. torch counts a tensor once, where it is first used."""
    has_size = is_plain(node) and free_unbacked_symbols(value_of(node))
    return bool(has_size) or any(user.meta.get("unbacked_bindings") for user in node.users)


def _is_worth_keeping(node: fx.Node) -> bool:
    """Views and constants cost nothing where they are used, and memory anywhere else."""
    is_constant = name_of(node).startswith("new_") or name_of(node).endswith("_like")
    is_view = isinstance(node.target, Operator) and node.target.is_view
    return is_plain(node) and any(map(is_plain, node.all_input_nodes)) and not is_constant and not is_view


def _move_up(nodes: list[fx.Node], early: set[fx.Node], is_free: dict[fx.Node, bool]) -> None:
    """Each goes after the last of its operands, and after the end of any mode that this was made in."""
    start, places = max(at for at, node in enumerate(nodes) if node.op == "placeholder"), dict[fx.Node, int]()
    for at, node in enumerate(nodes):
        place = max([start, *map(places.__getitem__, node.all_input_nodes)]) if node in early else at
        while place < at and is_free[node] and not is_free[nodes[place + 1]]:
            place += 1
        places[node] = place
    for node in sorted(nodes[start + 1 : -1], key=places.__getitem__):
        nodes[-1].prepend(node)
