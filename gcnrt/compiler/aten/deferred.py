"""Work on given edge tensors that waits for the region which reads it, since a generated kernel may absorb it."""

import math

from torch import fx

from gcnrt.compiler.aten.effects import is_barrier
from gcnrt.compiler.aten.markers import gather_rows
from gcnrt.compiler.aten.nodes import ORIGIN, first, hint_of, is_float, name_of, shape_of, value_of
from gcnrt.compiler.generation import network_choice
from gcnrt.compiler.generation.layouts import ARITHMETIC
from gcnrt.compiler.generation.networks import WIDEST
from gcnrt.compiler.generation.pointwise import RULES
from gcnrt.compiler.target import target_of

LONGEST_CHAIN = 12  # A region reads them by recursion.
_VIEWS = ("reshape", "view", "unflatten", "unsqueeze")
_PRODUCTS = ("matmul", "bmm", "einsum")


class Deferred:
    """Pure operations outside any region, with no barrier since."""

    def __init__(self) -> None:
        self._chains: dict[fx.Node, int] = {}

    def __contains__(self, node: fx.Node) -> bool:
        return node in self._chains

    def offer(self, node: fx.Node) -> None:
        if not is_float(node) or not target_of(value_of(node).device, None, None).generates:
            return
        length = 1 + max((self._chains.get(each, 0) for each in node.all_input_nodes), default=0)
        if length <= LONGEST_CHAIN and not any(map(is_barrier, node.users)) and _may_wait(node):
            self._chains[node] = length


def may_be_in_network(node: fx.Node) -> bool:
    """Whether it is a linear map of rows enough, and columns few enough, for the analyzer to consider."""
    if name_of(node) != "linear" or not is_float(node):
        return False
    if not target_of(value_of(node).device, None, None).generates_networks:
        return False
    *rows, columns = (hint_of(size) or 0 for size in value_of(node).shape)
    return bool(rows) and math.prod(rows) >= network_choice.FEWEST_ROWS and columns <= WIDEST


def _may_wait(node: fx.Node) -> bool:
    if name_of(node) == "linear":
        return len(shape_of(node)) == 2 and (
            _makes_matrices(node) or _is_recomputed(node) or (len(node.users) == 1 and may_be_in_network(node))
        )
    return len(node.users) == 1 and name_of(node) in (*ARITHMETIC, *_VIEWS, *RULES)


def _makes_matrices(node: fx.Node) -> bool:
    """See passes/contraction.py."""
    while len(node.users) == 1 and name_of(node := next(iter(node.users))) in _VIEWS:
        if len(node.users) == 1 and name_of(next(iter(node.users))) in _PRODUCTS:
            return True
    return False


def _is_recomputed(node: fx.Node) -> bool:
    """Whether it has so few inputs that each of its users had better apply it again than read its result."""
    gathers = [next((each for each in user.all_input_nodes if each.target is gather_rows), None) for user in node.users]
    if not gathers or None in gathers or any(name_of(user) not in ARITHMETIC for user in node.users):
        return False
    edges, inputs, outputs = (hint_of(each) or 0 for each in (*value_of(first(node)).shape, value_of(node).shape[1]))
    target = target_of(value_of(node).device, edges, hint_of(gathers[0].args[2]))  # type: ignore[union-attr]
    return not node.meta[ORIGIN].has_autocast and target.recomputes(inputs, outputs)
