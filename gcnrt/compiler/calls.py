"""A call of one of torch's operators, with gaps for its tensors and for the graph's counts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from gcnrt._compat import schema_of


def pure_form(operator: Any) -> Any:
    """For one of ATen's operators that work in place, the one that returns what it writes, or None."""
    name = operator.overloadpacket.__name__
    pure = f"__{name[3:]}" if name.startswith("__i") else name.removesuffix("_")
    packet = getattr(torch.ops.aten, pure, None) if pure != name else None
    overloads = [getattr(packet, each) for each in packet.overloads()] if packet is not None else []
    return next((each for each in overloads if _parameters(each) == _parameters(operator)), None)


def _parameters(operator: Any) -> list[tuple[str, str]]:
    return [(each.name, str(each.type)) for each in schema_of(operator).arguments]


@dataclass(frozen=True)
class Slot:
    """The node's operand of this index."""

    index: int


@dataclass(frozen=True)
class Count:
    """A size that is `factor` times these attributes of the Graph."""

    factor: int
    attributes: tuple[str, ...]


@dataclass(frozen=True)
class Call:
    operator: Any
    args: tuple[Any, ...]
    kwargs: tuple[tuple[str, Any], ...] = ()
    item: int | None = None  # Which of several results.

    @property
    def name(self) -> str:
        return self.operator.overloadpacket.__name__

    def argument(self, name: str) -> Any:
        """Its value as given, or its default."""
        for at, parameter in enumerate(schema_of(self.operator).arguments):
            if parameter.name == name:
                return self.args[at] if at < len(self.args) else dict(self.kwargs).get(name, parameter.default_value)
        return None

    def with_argument(self, name: str, value: Any) -> "Call":
        at = [parameter.name for parameter in schema_of(self.operator).arguments].index(name)
        if at < len(self.args):
            return Call(self.operator, (*self.args[:at], value, *self.args[at + 1 :]), self.kwargs, self.item)
        return Call(self.operator, self.args, tuple({**dict(self.kwargs), name: value}.items()), self.item)

    def map(self, change: Callable[[Any], Any]) -> "Call":
        """With `change` applied to each argument, and to each element of those that are lists."""

        def each(value: Any) -> Any:
            return tuple(map(each, value)) if isinstance(value, (list, tuple)) else change(value)

        return Call(self.operator, each(self.args), tuple((key, each(value)) for key, value in self.kwargs), self.item)
