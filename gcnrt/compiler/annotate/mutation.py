"""Restates operations in place as pure ones, where nothing could tell the difference."""

from typing import Any

import torch
from torch import Tensor, fx

from gcnrt._compat import Operator, schema_of, storage_identity
from gcnrt.compiler.calls import pure_form
from gcnrt.compiler.errors import Untraceable


def _storage(step: fx.Node) -> int | None:
    value = step.meta.get("val")
    return storage_identity(value.untyped_storage()) if isinstance(value, Tensor) else None


def is_in_place(step: fx.Node) -> bool:
    return isinstance(step.target, Operator) and schema_of(step.target).is_mutable


class Mutations:
    """The tracer gives later readers of the very tensor its new value. Its other views would keep the old one."""

    def __init__(self) -> None:
        self._views: dict[int | None, list[fx.Node]] = {}
        self._stale: set[fx.Node] = set()
        self._callers: set[int | None] = set()

    def note(self, step: fx.Node, is_callers: bool) -> None:
        """`is_callers` marks a tensor that outlives the call."""
        self._views.setdefault(_storage(step), []).append(step)
        if is_callers:
            self._callers.add(_storage(step))

    def check_operands(self, step: fx.Node) -> None:
        if any(operand in self._stale for operand in step.all_input_nodes):
            raise Untraceable("it reads a tensor that was changed in place through a view")

    def pure_form(self, step: fx.Node) -> Any:
        """The operator that returns what this one writes."""
        operator: Any = step.target
        name, changed = operator.overloadpacket.__name__, step.args[0]
        pure = pure_form(operator)
        if pure is None or not isinstance(changed, fx.Node):
            raise Untraceable(f"{name} writes to a tensor that it is given")
        if _storage(changed) in self._callers:
            raise Untraceable(f"{name} changes a weight or an input in place")
        if torch.Tag.inplace_view not in operator.tags:
            self._stale.update(self._views.pop(_storage(changed), []))
        return pure
