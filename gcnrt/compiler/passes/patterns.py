"""Ways of looking at a node that several passes share."""

import functools
from collections.abc import Iterable

import torch

from gcnrt.compiler import build
from gcnrt.compiler.flow import Node, Place

SOURCES = (Place.SOURCE, Place.SOURCE_PAIR)


def is_private(node: Node, *ops: str) -> bool:
    """Whether it is one of these operations, and taking it apart would leave nothing else that needs it."""
    return node.op in ops and node.uses == 1


def calls(node: Node, *names: str) -> bool:
    return "call" in node.attrs and node["call"].name in names


def unshaped(node: Node) -> Node:
    while node.op == "reshape":
        node = node.args[0]
    return node


def privately_unshaped(node: Node) -> Node | None:
    """What the reshapes view, if nothing else uses it or them."""
    while is_private(node, "reshape"):
        node = node.args[0]
    return node if node.uses == 1 else None


def factors(node: Node) -> list[Node]:
    """What a product on the edges multiplies. They may be multiplied in any order."""
    if node.op != "mul" or node.place is not Place.EDGE:
        return [node]
    if may_overflow(node):
        return list(node.args)
    return [factor for arg in node.args for factor in (factors(arg) if arg.uses == 1 else [arg])]


def may_overflow(product: Node) -> bool:
    """Whether a part of it may be near the end of its type's range, and need the other factors to bring it back."""
    if product.dtype == torch.float16 or calls(product, "exp", "exp2", "expm1", "cosh", "sinh"):
        return True
    is_scaling = product.op in ("mul", "div", "broadcast", "reshape", "expand")
    return is_scaling and any(map(may_overflow, dict.fromkeys(product.args)))


def product_of(parts: Iterable[Node]) -> Node:
    return functools.reduce(build.mul, parts)


def either_way(node: Node) -> list[tuple[Node, Node]]:
    """The operands of a sum or a product, in both orders."""
    left, right = node.args
    return [(left, right), (right, left)]


def is_linear_in_nodes(node: Node) -> bool:
    """Whether a linear map of this value on the edges can be taken, wholly or in part, before the broadcasts."""
    if node.op == "cat":
        return any(map(is_linear_in_nodes, node.args))
    return node.op == "broadcast" or scaled_broadcast(node) is not None


def scaled_broadcast(node: Node) -> tuple[Node, Node] | None:
    """Its operands, if it is such a value times a number for each of its vectors."""
    for x, scale in either_way(node) if node.op == "mul" and not may_overflow(node) else ():
        if scale.shape[-1:] in ((), (1,)) and x.shape == node.shape and is_linear_in_nodes(x):
            return x, scale
    return None
