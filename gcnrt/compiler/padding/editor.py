"""What the rules build with: real sizes on the device, and masks of the real rows."""

import functools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from gcnrt._compat import schema_of, tree_leaves
from gcnrt._dynamo import PASS_OF_NODE, forget_strides, recompute
from gcnrt.compiler.aten.nodes import (
    Size,
    expression_of,
    first,
    insert,
    is_plain,
    name_of,
    shape_of,
    symbols_of,
    value_of,
)
from gcnrt.compiler.padding import arithmetic

aten, prims = torch.ops.aten, torch.ops.prims
_VIEWS = ("permute", "view", "reshape", "unsqueeze", "squeeze")
_FUSED = ("index", "embedding", "cat", "full", "repeat")  # Inductor computes these, as it does pointwise operators.


class Refused(Exception):
    """Padding these sizes could alter the result. With none named, that is all the sizes of the node."""

    def __init__(self, *sizes: Size) -> None:
        self.symbols = symbols_of(*sizes)


class Editor:
    """`symbols` gives each one's node, in the order of `slack`. New nodes go before `node`."""

    node: fx.Node

    def __init__(self, symbols: Mapping[Size, fx.Node], slack: fx.Node, padded: set[Size]) -> None:
        self.padded, self.device = padded, value_of(slack).device
        self._symbols, self._slack = symbols, slack
        given = {*symbols.values()}
        self._start = next(node for node in slack.graph.nodes if node.op != "placeholder" and node not in given)
        self._known: dict[Hashable, Any] = {}
        self._cleared: dict[fx.Node, fx.Node] = {}

    def is_padded(self, *sizes: Any) -> bool:
        """Each is an expression, a number or a node for one."""
        return not self.padded.isdisjoint(symbols_of(*sizes))

    def padded_dims(self, x: fx.Node) -> list[int]:
        return [dim for dim, size in enumerate(shape_of(x)) if self.is_padded(size)]

    def emit(self, operator: Any, *args: Any, **kwargs: Any) -> fx.Node:
        new = insert(self.node, operator, *args, **kwargs)
        if PASS_OF_NODE in self.node.meta:
            new.meta[PASS_OF_NODE] = self.node.meta[PASS_OF_NODE]
        return new

    def again(self, /, **changes: Any) -> fx.Node:
        """The node's operator, with some other arguments."""
        args, kwargs = _changed(self.node, changes)
        return self.emit(self.node.target, *args, **kwargs)

    def update(self, /, **changes: Any) -> None:
        old = self.node.args, self.node.kwargs
        new = self.node.args, self.node.kwargs = _changed(self.node, changes)
        if any(isinstance(each, list) for each in changes.values()) or _shapes_in(new) != _shapes_in(old):
            forget_strides(self.node)

    def replace(self, new: fx.Node) -> None:
        self.node.replace_all_uses_with(self.cast(new, value_of(self.node).dtype))

    def cast(self, x: fx.Node, dtype: torch.dtype) -> fx.Node:
        return x if value_of(x).dtype == dtype else self.emit(prims.convert_element_type.default, x, dtype)

    def constant(self, value: Any, dtype: torch.dtype = torch.int64) -> fx.Node:
        make = functools.partial(self.emit, aten.scalar_tensor.default, value, dtype=dtype, device=self.device)
        return self._once(("constant", repr(value), dtype), make)

    def size(self, size: Size) -> Any:
        """With its padding, as an argument."""
        if isinstance(size, int) or size in self._symbols:
            return self._symbols.get(size, size)
        return self._once(("size", size), lambda: arithmetic.on_host(self, size))

    def count(self, size: Any) -> fx.Node:
        """The real value of a size or of any other number, as an int64 or float64 tensor."""
        if isinstance(size := expression_of(size), (int, float)):
            return self.constant(size, torch.int64 if isinstance(size, int) else torch.float64)
        return self._once(("count", size), lambda: self._count(size))

    def positions(self, size: Size, trailing: int = 0) -> fx.Node:
        """0, 1, 2 and so on, with so many dimensions of 1 after them."""

        def make() -> fx.Node:
            if trailing:
                return self.emit(aten.unsqueeze.default, self.positions(size, trailing - 1), -1)
            options = {"dtype": torch.int64, "device": self.device, "requires_grad": False}
            return self.emit(prims.iota.default, self.size(size), start=0, step=1, **options)

        return self._once(("positions", size, trailing), make)

    def real(self, shape: Sequence[Size], dims: Iterable[int] | None = None) -> fx.Node | None:
        """A mask that broadcasts against the shape. None if these dimensions have no padding."""
        masks = [
            self._real_rows(shape[dim], len(shape) - 1 - dim)
            for dim in (range(len(shape)) if dims is None else dims)
            if self.is_padded(shape[dim])
        ]
        return functools.reduce(functools.partial(self.emit, aten.bitwise_and.Tensor), masks) if masks else None

    def where(self, mask: fx.Node | None, x: fx.Node, other: Any) -> fx.Node:
        other = other if isinstance(other, fx.Node) else self.constant(other, value_of(x).dtype)
        return x if mask is None else self.emit(aten.where.self, mask, x, other)

    def filled(self, x: fx.Node, value: Any, dims: Iterable[int] | None = None) -> fx.Node:
        """With this value for padding, by selection: zero times NaN is NaN."""
        is_done = value == 0 and self._cleared.get(x) is x
        return x if is_done else self.where(self.real(shape_of(x), dims), x, value)

    def cleared(self, x: Any) -> Any:
        """With zeros for padding, for an operator that reads memory. If it can be, one kernel writes both."""
        if x is None or not self.padded_dims(x):
            return x
        if name_of(x) in _VIEWS:
            return self.emit(
                aten.reshape.default if name_of(x) == "view" else x.target, self.cleared(first(x)), *x.args[1:]
            )
        if x not in self._cleared:
            new = self._cleared_at_source(x) if is_pointwise(x) or name_of(x) in _FUSED else self.filled(x, 0)
            self._cleared[x] = self._cleared[new] = new
        return self._cleared[x]

    def note_cleared(self, x: fx.Node) -> None:
        self._cleared[x] = x

    def taken(self, x: fx.Node, dim: int, positions: fx.Node) -> fx.Node:
        """The rows at these positions. Those for the padding may be out of range."""
        return self.emit(aten.index.Tensor, x, [*[None] * dim, self.in_range(positions, shape_of(x)[dim])])

    def in_range(self, positions: fx.Node, size: Size) -> fx.Node:
        return self.emit(aten.clamp_max.default, self.emit(aten.clamp_min.default, positions, 0), self.size(size - 1))

    def _cleared_at_source(self, x: fx.Node) -> fx.Node:
        users, node, self.node = [user for user in x.users if user.op != "output"], self.node, x.next
        new, self.node = self.filled(x, 0), node
        for user in users:
            user.replace_input_with(x, new)
        return new

    def _real_rows(self, size: Size, trailing: int) -> fx.Node:
        def make() -> fx.Node:
            return self.emit(aten.lt.Tensor, self.positions(size, trailing), self.count(size))

        return self._once(("real", size, trailing), make)

    def _count(self, size: Size) -> fx.Node:
        if size not in self._symbols:
            return arithmetic.on_device(self, size)
        padded = self.constant(self._symbols[size])
        if size not in self.padded:
            return padded
        slack = self.emit(aten.select.int, self._slack, 0, [*self._symbols].index(size))
        return self.emit(aten.sub.Tensor, padded, slack)

    def _once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """What depends on sizes alone is made at the start, for all its uses.

        It is never saved for the backward pass. A column's sum takes twice as long with a mask that it must load.
        """
        if key not in self._known:
            node, self.node = self.node, self._start
            self._known[key], self.node = make(), node
            if is_plain(self._known[key]):
                recompute(self._known[key])
        return self._known[key]


def is_pointwise(node: fx.Node) -> bool:
    tags = getattr(node.target, "tags", ())
    return node.target in (prims.convert_element_type.default, prims.fma.default) or torch.Tag.pointwise in tags


def tensors_of(node: fx.Node) -> list[Tensor]:
    """Its fake results."""
    value = value_of(node)
    return [each for each in (value if isinstance(value, (list, tuple)) else [value]) if isinstance(each, Tensor)]


def _shapes_in(arguments: Any) -> list[Any]:
    return [shape_of(each) for each in tree_leaves(arguments) if is_plain(each)]


def _changed(node: fx.Node, changes: Mapping[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    names = [each.name for each in schema_of(node.target).arguments][: len(node.args)]
    args = tuple(changes.get(name, each) for name, each in zip(names, node.args, strict=True))
    return args, {**node.kwargs, **{name: each for name, each in changes.items() if name not in names}}
