"""What one traced operation is in a flow, if a rule knows it."""

from typing import Any

from gcnrt.compiler import build
from gcnrt.compiler.annotate import dimensions, elementwise, products, shapes
from gcnrt.compiler.annotate.step import Step, operands_of, place_of
from gcnrt.compiler.flow import Node, Place

NORMS = ("batch_norm", "instance_norm")  # Their schemas do not say that they update running statistics.
_RULES: dict[str, Any] = shapes.RULES | elementwise.RULES | dimensions.RULES | products.RULES
_SHARED_RULES = (shapes.reshape, shapes.permute, elementwise.copy)


def by_rule(step: Step, device: Any, moves: bool) -> Node | None:
    """`device` is the result's, and `moves` says that its first operand is on another."""
    values, name = operands_of(step.call), step.call.name
    rule = _RULES.get(name, elementwise.any_elementwise)
    if name in elementwise.FILLS and step.place is not Place.SHARED:
        return elementwise.filled(step, device)
    if step.call.operator.namespace != "aten" or not values or (moves and rule is elementwise.copy):
        return None
    if any(place_of(value.shape, step.sizes) is not value.node.place for value in values):
        return None
    if step.place is Place.SHARED:
        return rule(step) if rule in _SHARED_RULES and not values[0].node.has_rows else None
    node = rule(step)
    return node if node is not None and node.place is step.place and node.shape == step.without_rows() else None


def takes_sizes(name: str, may_fill_with_one: bool) -> bool:
    """Whether its rule reads the result's shape, and none of the counts among its arguments."""
    is_fill = name in elementwise.FILLS and not ("full" in name and may_fill_with_one)
    return is_fill or _RULES.get(name) in (shapes.reshape, shapes.expand, shapes.repeat)


def as_autocast_gave(node: Node) -> tuple[Node, ...]:
    """Its operands. Programs run with autocast off, so its casts are written out. It leaves norms' statistics alone."""
    if "call" not in node.attrs or not node.dtype.is_floating_point:
        return node.args
    if node["call"].name in (*NORMS, "to", "_to_copy") or node["call"].argument("dtype") is not None:
        return node.args
    return tuple(build.cast(arg, node.dtype) if arg.dtype.is_floating_point else arg for arg in node.args)
