"""Orders the nodes of an expression graph: the compiler's flows, and the terms of an edge program."""

from collections.abc import Iterable
from typing import Any, Protocol, TypeVar


class HasOperands(Protocol):
    @property
    def args(self) -> tuple[Any, ...]: ...


T = TypeVar("T", bound=HasOperands)


def in_order(roots: Iterable[T]) -> list[T]:
    """All that these are made of, operands first."""
    done: dict[T, None] = {}
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, is_ready = stack.pop()
        if is_ready:
            done[node] = None
        elif node not in done:
            stack += [(node, True), *((arg, False) for arg in reversed(node.args))]
    return list(done)
