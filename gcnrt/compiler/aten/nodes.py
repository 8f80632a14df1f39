"""Reading and writing the nodes of an ATen graph. Each holds a fake tensor, whose sizes may be symbolic."""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from gcnrt._compat import FakeTensor, Operator, no_autocast
from gcnrt.compiler.calls import Call

ORIGIN = "gcnrt_origin"  # Among a node's `meta`: the Origin of the user's operation.
Size = Any  # An int, or a SymPy expression.


def value_of(node: Any) -> Any:
    """A node's fake result. Anything else is its own value."""
    return node.meta.get("val") if isinstance(node, fx.Node) else node


def name_of(node: Any) -> str:
    """Such as "add", for one of ATen's operators, and otherwise empty."""
    is_aten = isinstance(node, fx.Node) and isinstance(node.target, Operator) and node.target.namespace == "aten"
    return node.target.overloadpacket.__name__ if is_aten else ""


def is_ours(node: fx.Node) -> bool:
    """Whether it calls one of gcnrt's operators."""
    return isinstance(node.target, Operator) and node.target.namespace == "gcnrt"


def calls(node: Any, function: Any) -> bool:
    return isinstance(node, fx.Node) and node.target is function


def argument(node: fx.Node, name: str) -> Any:
    return Call(node.target, node.args, tuple(node.kwargs.items())).argument(name)


def first(node: fx.Node) -> Any:
    return node.args[0]


def is_plain(node: Any) -> bool:
    """Whether it is a dense, real tensor of no subclass."""
    value = value_of(node)
    return type(value) is FakeTensor and value.layout == torch.strided and not value.is_complex()


def is_float(node: Any) -> bool:
    return is_plain(node) and value_of(node).dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def size_of(count: Any) -> Size:
    """In a form that can be compared and hashed without adding a guard."""
    count = value_of(count)
    if not isinstance(count, torch.SymInt):
        return count
    return int(count.node.expr) if count.node.expr.is_number else count.node.expr


def shape_of(node: Any) -> tuple[Size, ...]:
    return tuple(map(size_of, value_of(node).shape))


def expression_of(number: Any) -> Any:
    """As `size_of`, for floats and truth values too."""
    is_symbolic = isinstance(value := value_of(number), (torch.SymFloat, torch.SymBool))
    return value.node.expr if is_symbolic else size_of(value)


def symbols_of(*numbers: Any) -> set[Size]:
    """Those in these expressions, symbolic numbers or nodes for one. Anything else has none."""
    return {symbol for each in numbers for symbol in getattr(expression_of(each), "free_symbols", ())}


def hint_of(count: Any) -> int | None:
    """What it was when traced, unless it depends on a tensor's values."""
    count = value_of(count)
    return count.node.hint if isinstance(count, torch.SymInt) else count


def insert(before: fx.Node, function: Callable[..., Any], *args: Any, value: Any = None, **kwargs: Any) -> fx.Node:
    """A call that belongs to the same line as `before`. Unless its fake `value` is given, it is run for one."""
    with before.graph.inserting_before(before):
        node = before.graph.call_function(function, args, kwargs)
    if value is None:
        with no_autocast():
            value = function(*fx.node.map_arg(args, value_of), **fx.node.map_arg(kwargs, value_of))
    node.meta |= {"val": value, ORIGIN: before.meta.get(ORIGIN)}
    return node


def replace(node: fx.Node, function: Callable[..., Any], *args: Any, **kwargs: Any) -> fx.Node:
    """By a call that gives the same values."""
    new = insert(node, function, *args, value=value_of(node), **kwargs)
    node.replace_all_uses_with(new)
    node.graph.erase_node(node)
    return new


class Counts:
    """Gives each symbolic size one node, as early as it is known, so that no later tensor is kept for its shape."""

    def __init__(self, graph: fx.Graph) -> None:
        self._nodes: dict[Size, fx.Node] = {}
        start = next(node for node in graph.nodes if node.op != "placeholder")
        for node in list(graph.nodes):
            value = value_of(node)
            if isinstance(value, torch.SymInt) and not isinstance(size := size_of(value), int):
                if self._nodes.setdefault(size, node) is not node and name_of(node) == "sym_size":
                    node.replace_all_uses_with(self._nodes[size])
        known = {node: at for at, node in enumerate(graph.nodes)}
        for node in filter(is_plain, list(known)):
            for dim, size in enumerate(shape_of(node)):
                old = self._nodes.get(size)
                if not isinstance(size, int) and (old is None or known.get(old, -1) > known[node]):
                    after = start if node.op == "placeholder" else node.next
                    self._nodes[size] = new = insert(after, torch.ops.aten.sym_size.int, node, dim)
                    if old is not None and name_of(old) == "sym_size":
                        old.replace_all_uses_with(new)

    def __getitem__(self, size: Size) -> Any:
        """As an argument."""
        return size if isinstance(size, int) else self._nodes[size]
