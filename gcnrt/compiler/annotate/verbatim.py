"""Operations that no rule knows, or that mix rows. They run as written, on whole tensors."""

from typing import Any

import torch

from gcnrt.compiler.annotate.counts import Symbolic, as_count
from gcnrt.compiler.annotate.elementwise import is_random
from gcnrt.compiler.annotate.step import Step, Value, has_counts, operands_of
from gcnrt.compiler.calls import Call, Slot
from gcnrt.compiler.errors import Untraceable
from gcnrt.compiler.flow import Node, Place


def verbatim(step: Step, is_effect: bool, function: str) -> Node:
    """A result with rows anywhere but in front counts as shared, and whatever uses it is verbatim too."""
    call, sizes = step.call, step.sizes
    shapes = [step.shape, *(value.shape for value in operands_of(call))]
    has_rows = any(map(has_counts, shapes))
    if function == "reduce" and (has_rows or is_effect):
        raise Untraceable(f"{call.name} has no form that is the same for every length of the mailbox")

    def counted(value: Any) -> Any:
        return as_count(value, sizes) if isinstance(value, Symbolic) else value

    def as_traced(value: Value) -> Node:
        at = next((at for at, size in enumerate(value.shape) if size in sizes), 0)
        if not value.node.has_rows or at == 0:
            return value.node
        move = Call(torch.ops.aten.movedim.int, (Slot(0), 0, at))
        return Node(
            "opaque", (value.node,), Place.SHARED, value.shape, value.node.dtype, {"call": move, "mixes_rows": True}
        )

    op = "effect" if is_effect else "random" if is_random(call) else "opaque"
    node = step.calling(op, call.map(counted), as_traced)
    if op != "opaque" and call.item is not None:
        raise Untraceable(f"{call.name} is random and has several results")
    if step.place is Place.SHARED or step.shape[0] not in sizes:
        node.place, node.shape = Place.SHARED, step.shape
    node.attrs["mixes_rows"] = has_rows
    return node
